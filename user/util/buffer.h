/* Growable bytes. A zeroed buffer is empty. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct buffer {
	char *data;
	size_t length;
	size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t extra);
void buffer_free(struct buffer *buffer);

/* Makes room for `extra` bytes and a NUL, and returns where they go. The caller sets the length. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
	if (!buffer->data || buffer->capacity - buffer->length <= extra)
		buffer_grow(buffer, extra);
	return buffer->data + buffer->length;
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
	char *end = buffer_reserve(buffer, length);

	if (length)
		memcpy(end, bytes, length);
	buffer->length += length;
}

static inline void buffer_add_char(struct buffer *buffer, char character)
{
	*buffer_reserve(buffer, 1) = character;
	buffer->length++;
}

static inline void buffer_add_string(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

/* Writes a number that has at most `count` digits as exactly that many, two at a time. */
static inline void digits_store(char *out, uint64_t number, unsigned int count)
{
	static const char pairs[] = "00010203040506070809101112131415161718192021222324"
				    "25262728293031323334353637383940414243444546474849"
				    "50515253545556575859606162636465666768697071727374"
				    "75767778798081828384858687888990919293949596979899";

	for (; count >= 2; count -= 2, number /= 100)
		memcpy(out + count - 2, &pairs[number % 100 * 2], 2);
	if (count)
		*out = (char)('0' + number);
}

void buffer_fill(struct buffer *buffer, char character, size_t count);
/* Adds spaces until the text from `start` on is `width` long. */
void buffer_pad(struct buffer *buffer, size_t start, size_t width);
/* With leading zeros up to `digits`. */
void buffer_add_decimal(struct buffer *buffer, uint64_t number, unsigned int digits);
void buffer_add_hex(struct buffer *buffer, uint64_t number, unsigned int digits);
void buffer_add_signed(struct buffer *buffer, int64_t number);
void buffer_printf(struct buffer *buffer, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));
/* Drops the first `count` bytes. */
void buffer_consume(struct buffer *buffer, size_t count);
/* The contents with a NUL after them, valid until the buffer changes. */
char *buffer_string(struct buffer *buffer);
