/*
 * A function that can fail returns a negative errno and fills in a struct error, whose text names
 * the cause and the next step. The command prints it.
 */
#pragma once

#include <errno.h>
#include <stddef.h>

#include "util/buffer.h"

#define ERROR_TEXT_SIZE 1024

struct error {
	char text[ERROR_TEXT_SIZE];
	/* The offending line of input and the part to underline. Empty when there is none. */
	char source[256];
	size_t mark_start;
	size_t mark_length;
};

/* Evaluates to `code`, which is read before the text is made and errno may change. */
#define error_set(error, code, ...)                 \
	({                                          \
		int error_code_ = (code);           \
		error_describe(error, __VA_ARGS__); \
		error_code_;                        \
	})

/* errno as a result, which is negative even if the failed call forgot to set it. */
static inline int errno_code(void)
{
	const int code = -errno;

	return code < 0 ? code : -EIO;
}

/* printf's %m works here. */
void error_describe(struct error *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void error_prefix(struct error *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Underlines `length` bytes at `offset` in `source`, which may have many lines. */
void error_underline(struct error *error, const char *source, size_t offset, size_t length);
/* As shown to the user: safe for a terminal, and ending in a newline. */
void error_render(const struct error *error, struct buffer *out);
void error_print(const struct error *error);

/* A line for the user: safe for a terminal, with the program's name in front. */
void notice_render(struct buffer *out, const char *text);
void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));
