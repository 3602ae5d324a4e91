/*
 * What a recorder shows to its user: messages on standard error, and printed records. Both are
 * written by other threads, so a stalled terminal blocks nothing.
 */
#pragma once

#include "store/stream.h"
#include "util/error.h"

struct console;

/* Borrows `print_fd`, which may be standard error too. */
int console_new(int print_fd, struct console **console, struct error *error);
/* Waits until everything is written, and returns the failure to write the printed records. */
int console_free(struct console *console);

/* One line, as notice() shows it. */
void console_notice(struct console *console, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* The same, after "warning: ". */
void console_warn(struct console *console, const char *text);
/* Lines that are already safe for a terminal. They are not among the recent notices. */
void console_write(struct console *console, const struct buffer *text);
/* Waits until the messages are written, unless their reader stalls. */
void console_flush(struct console *console);

/* The text of the last few notices, oldest first. */
const string_vector *console_recent_notices(const struct console *console);
/* The stream for the records that print= and iprint= select. */
struct line_stream *console_print_stream(const struct console *console);
