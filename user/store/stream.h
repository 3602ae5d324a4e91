/*
 * A sink that writes records as lines, to a terminal, a pipe or a client. A reader that falls
 * behind loses lines, and gets a loss record in their place.
 */
#pragma once

#include "os/async_writer.h"
#include "spans/printer.h"
#include "store/slow_reader.h"

struct line_stream {
	struct sink sink;
	struct printer printer;
	struct async_writer *writer;
	struct buffer pending; /* not yet given to `writer` */
	size_t backlog_limit;
	uint64_t records;
	uint64_t lost;
	struct slow_reader reader;
};

/* Borrows `fd`. Returns NULL if no thread can be started. */
struct line_stream *stream_new(int fd, enum print_style style, size_t backlog_limit);
/* Text that is already safe to show. It is dropped if the backlog is full. */
void stream_add_text(struct line_stream *stream, const struct buffer *text);
/* Waits until everything is written. Returns false if the reader takes nothing for a second. */
bool stream_wait(struct line_stream *stream);
/* The negative errno that ended the writing, or 0. */
int stream_failure(const struct line_stream *stream);
/* Waits for the writing to end, frees the stream, and returns stream_failure. */
int stream_close(struct line_stream *stream);
