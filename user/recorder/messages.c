/*
 * What the recorder tells its user. It goes through a stream, so a stalled terminal blocks nothing.
 */
#include "recorder/parts.h"

void recorder_say_rendered(struct recorder *recorder, const struct buffer *text)
{
	stream_add_text(recorder->messages, text);
}

void recorder_say(struct recorder *recorder, const char *format, ...)
{
	struct buffer text = { 0 }, line = { 0 };
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	notice_render(&line, buffer_string(&text));
	recorder_say_rendered(recorder, &line);
	buffer_free(&line);
	if (recorder->recent_messages.count == RECENT_MESSAGE_COUNT) {
		free(recorder->recent_messages.items[0]);
		vector_remove(&recorder->recent_messages, 0);
	}
	vector_push(&recorder->recent_messages, text.data);
}

void recorder_flush_messages(struct recorder *recorder)
{
	stream_wait(recorder->messages, SECOND);
}
