#include "store/console.h"

#include <unistd.h>

#include "util/number.h"

#define MAX_BACKLOG (64 * MIB)
#define MAX_RECENT_NOTICES 8

struct console {
	struct line_stream *messages;
	struct line_stream *print; /* the same stream if they share a descriptor, to keep order */
	string_vector recent_notices;
};

int console_new(int print_fd, struct console **made, struct error *error)
{
	struct console *console = memory_zeroed(1, sizeof(*console));

	console->messages = stream_new(STDERR_FILENO, PRINT_LIVE, MAX_BACKLOG);
	console->print = print_fd == STDERR_FILENO ? console->messages
						   : stream_new(print_fd, PRINT_LIVE, MAX_BACKLOG);
	if (!console->messages || !console->print) {
		console_free(console);
		return error_set(error, -EAGAIN,
				 "cannot start a thread; raise the limit with ulimit -u");
	}
	*made = console;
	return 0;
}

int console_free(struct console *console)
{
	int print_failure = 0;

	if (!console)
		return 0;
	if (console->print != console->messages)
		print_failure = stream_close(console->print);
	stream_close(console->messages);
	string_vector_free(&console->recent_notices);
	free(console);
	return print_failure;
}

void console_notice(struct console *console, const char *format, ...)
{
	struct buffer text = { 0 }, line = { 0 };
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	notice_render(&line, buffer_string(&text));
	console_write(console, &line);
	buffer_free(&line);
	if (console->recent_notices.count == MAX_RECENT_NOTICES) {
		free(console->recent_notices.items[0]);
		vector_remove(&console->recent_notices, 0);
	}
	vector_push(&console->recent_notices, text.data);
}

void console_warn(struct console *console, const char *text)
{
	console_notice(console, "warning: %s", text);
}

void console_write(struct console *console, const struct buffer *text)
{
	stream_add_text(console->messages, text);
}

void console_flush(struct console *console)
{
	stream_wait(console->messages);
}

const string_vector *console_recent_notices(const struct console *console)
{
	return &console->recent_notices;
}

struct line_stream *console_print_stream(const struct console *console)
{
	return console->print;
}
