/*
 * Records as lines, to a terminal, a pipe or a client. A reader that falls behind loses lines, and
 * is told.
 */
#pragma once

#include "os/async_writer.h"
#include "store/slow_reader.h"
#include "trace/printer.h"

struct line_stream {
	struct printer printer;
	struct async_writer *outbox;
	struct buffer pending;
	size_t backlog_limit;
	uint64_t records;
	uint64_t lost;
	struct slow_reader reader;
};

/* Borrows `fd`. Returns NULL if no thread can be started. */
struct line_stream *stream_new(int fd, enum print_style style, size_t backlog_limit);
void stream_add(struct line_stream *stream, const struct record *record);
/* Text that is already safe to show. It is dropped if there is no room. */
void stream_add_text(struct line_stream *stream, const struct buffer *text);
void stream_flush(struct line_stream *stream);
/*
 * Waits until all is written, or until nothing has been for `timeout`. Returns whether it all was.
 */
bool stream_wait(struct line_stream *stream, uint64_t timeout);
/* Waits for the writing to end, and returns its failure. */
int stream_close(struct line_stream *stream);
