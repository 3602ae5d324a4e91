#include "store/stream.h"

#include <poll.h>

#include "os/clock.h"

#define BATCH_SIZE 65536

struct line_stream *stream_new(int fd, enum print_style style, size_t backlog_limit)
{
	struct async_writer *outbox = async_writer_new(fd);
	struct line_stream *stream = outbox ? memory_zeroed(1, sizeof(*stream)) : NULL;

	if (stream)
		*stream = (struct line_stream){ .printer.style = style,
						.outbox = outbox,
						.backlog_limit = backlog_limit };
	return stream;
}

static bool has_room(const struct line_stream *stream)
{
	return async_writer_has_room(stream->outbox, stream->backlog_limit,
				     slow_reader_has_missed(&stream->reader));
}

static void report_loss(struct line_stream *stream)
{
	while (slow_reader_has_missed(&stream->reader)) {
		const struct record missed = slow_reader_take(&stream->reader);

		printer_add(&stream->printer, &missed, &stream->pending);
	}
}

void stream_add(struct line_stream *stream, const struct record *record)
{
	const uint64_t count = record->site ? 1 : record->loss.count;

	if (!has_room(stream)) {
		stream->lost += slow_reader_miss(&stream->reader, record);
		return;
	}
	report_loss(stream);
	printer_add(&stream->printer, record, &stream->pending);
	*(record->site ? &stream->records : &stream->lost) += count;
	if (stream->pending.length >= BATCH_SIZE)
		async_writer_send(stream->outbox, &stream->pending);
}

void stream_add_text(struct line_stream *stream, const struct buffer *text)
{
	if (has_room(stream))
		buffer_add(&stream->pending, text->data, text->length);
	stream_flush(stream);
}

void stream_flush(struct line_stream *stream)
{
	if (has_room(stream))
		report_loss(stream);
	async_writer_send(stream->outbox, &stream->pending);
}

bool stream_wait(struct line_stream *stream, uint64_t timeout)
{
	uint64_t last_progress = clock_now();

	report_loss(stream);
	stream_flush(stream);
	for (size_t before = SIZE_MAX, backlog; (backlog = async_writer_backlog(stream->outbox));
	     before = backlog) {
		if (backlog < before)
			last_progress = clock_now();
		else if (clock_now() - last_progress > timeout)
			return false;
		poll(NULL, 0, 1);
	}
	return true;
}

int stream_close(struct line_stream *stream)
{
	int failure;

	if (!stream)
		return 0;
	report_loss(stream);
	stream_flush(stream);
	failure = async_writer_close(stream->outbox);
	printer_free(&stream->printer);
	buffer_free(&stream->pending);
	free(stream);
	return failure;
}
