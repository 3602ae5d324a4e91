#include "util/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/memory.h"

#define GROWTH_SLACK 64
#define FIRST_PRINTF_ROOM 128

void buffer_grow(struct buffer *buffer, size_t extra)
{
	const size_t needed = buffer->length + extra + 1;

	buffer->capacity =
		needed > buffer->capacity * 2 ? needed + GROWTH_SLACK : buffer->capacity * 2;
	buffer->data = memory_resize(buffer->data, buffer->capacity, 1);
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

void buffer_fill(struct buffer *buffer, char character, size_t count)
{
	memset(buffer_reserve(buffer, count), character, count);
	buffer->length += count;
}

void buffer_pad(struct buffer *buffer, size_t start, size_t width)
{
	if (buffer->length - start < width)
		buffer_fill(buffer, ' ', width - (buffer->length - start));
}

static unsigned int count_digits(uint64_t number)
{
	unsigned int count = 1;

	for (; number >= 10000; number /= 10000)
		count += 4;
	return count + (number >= 10) + (number >= 100) + (number >= 1000);
}

void buffer_add_decimal(struct buffer *buffer, uint64_t number, unsigned int digits)
{
	const unsigned int needed = count_digits(number),
			   length = needed > digits ? needed : digits;

	digits_store(buffer_reserve(buffer, length), number, length);
	buffer->length += length;
}

void buffer_add_hex(struct buffer *buffer, uint64_t number, unsigned int digits)
{
	const unsigned int bits = 64 - __builtin_clzll(number | 1);
	const unsigned int needed = (bits + 3) / 4, length = needed > digits ? needed : digits;
	char *start = buffer_reserve(buffer, length);

	if (length > needed)
		memset(start, '0', length - needed);
	for (char *next = start + length; next > start + length - needed; number >>= 4)
		*--next = "0123456789abcdef"[number & 15];
	buffer->length += length;
}

void buffer_add_signed(struct buffer *buffer, int64_t number)
{
	if (number < 0)
		buffer_add_char(buffer, '-');
	buffer_add_decimal(buffer, number < 0 ? -(uint64_t)number : (uint64_t)number, 0);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list given)
{
	size_t room = FIRST_PRINTF_ROOM;

	for (;;) {
		va_list arguments;
		int length;

		va_copy(arguments, given);
		length = vsnprintf(buffer_reserve(buffer, room), room + 1, format, arguments);
		va_end(arguments);
		if (length < 0)
			return;
		if ((size_t)length <= room) {
			buffer->length += length;
			return;
		}
		room = length;
	}
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(buffer, format, arguments);
	va_end(arguments);
}

void buffer_consume(struct buffer *buffer, size_t count)
{
	buffer->length -= count;
	if (buffer->length)
		memmove(buffer->data, buffer->data + count, buffer->length);
}

char *buffer_string(struct buffer *buffer)
{
	*buffer_reserve(buffer, 0) = '\0';
	return buffer->data;
}
