/* Writing and reading LEB128 numbers and counted strings. A read past the end sets `failed`. */
#pragma once

#include <stdbool.h>

#include "util/buffer.h"
#include "util/hints.h"

#define VARINT_MAX_SIZE 10

struct cursor {
	const uint8_t *next;
	const uint8_t *end;
	bool failed;
};

static inline uint64_t zigzag_encode(int64_t number)
{
	return ((uint64_t)number << 1) ^ (uint64_t)(number >> 63);
}

static inline int64_t zigzag_decode(uint64_t number)
{
	return (int64_t)((number >> 1) ^ -(number & 1));
}

/* Returns the end of what it wrote. */
static inline char *varint_store(char *out, uint64_t number)
{
	for (; number >= 0x4000; number >>= 14, out += 2) {
		/* Adding the upper seven bits to themselves moves them into the second byte. */
		const uint16_t pair = (number & 0x3fff) + (number & 0x3f80) + 0x8080;

		memcpy(out, &pair, sizeof(pair));
	}
	if (number >= 0x80) {
		*out++ = (char)(number | 0x80);
		number >>= 7;
	}
	*out++ = (char)number;
	return out;
}

static inline void wire_add_number(struct buffer *out, uint64_t number)
{
	const char *end = varint_store(buffer_reserve(out, VARINT_MAX_SIZE), number);

	out->length = end - out->data;
}

static inline void wire_add_bytes(struct buffer *out, const void *bytes, size_t length)
{
	wire_add_number(out, length);
	buffer_add(out, bytes, length);
}

/* Puts the size of what follows `start` in front of it. */
void wire_prefix_size(struct buffer *out, size_t start);
/* NULL is stored as the empty string. */
void wire_add_string(struct buffer *out, const char *text);

static inline struct cursor cursor_over(const void *bytes, size_t length)
{
	const uint8_t *start = bytes ? bytes : "";

	return (struct cursor){ .next = start, .end = start + (bytes ? length : 0) };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->next;
}

static inline uint64_t cursor_number(struct cursor *cursor)
{
	uint64_t number = 0;

	if (cursor->next < cursor->end && *cursor->next < 0x80)
		return *cursor->next++;
	for (unsigned int shift = 0; shift < 64 && cursor->next < cursor->end; shift += 7) {
		const uint8_t byte = *cursor->next++;

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	cursor->failed = true;
	return 0;
}

/* The next `length` bytes, or none if there are not so many. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t length)
{
	if (length > cursor_left(cursor)) {
		cursor->failed = true;
		length = 0;
	}
	cursor->next += length;
	return (struct cursor){ .next = cursor->next - length, .end = cursor->next };
}

static inline struct cursor cursor_bytes(struct cursor *cursor)
{
	return cursor_take(cursor, cursor_number(cursor));
}

/* A little-endian number of up to 8 bytes. */
uint64_t cursor_fixed(struct cursor *cursor, size_t size);
/* A counted string, which the caller frees. */
char *cursor_string(struct cursor *cursor);
/* The same, but NULL for an empty one. */
char *cursor_optional_string(struct cursor *cursor);
/* A NUL-terminated string, left in place. */
const char *cursor_terminated(struct cursor *cursor);

/* With a NUL and no length, so that a reader can use it where it is. NULL is stored as empty. */
static inline void wire_add_terminated(struct buffer *out, const char *text)
{
	buffer_add_string(out, text ? text : "");
	buffer_add_char(out, '\0');
}

/* NULL for an empty one. */
static inline const char *cursor_optional_terminated(struct cursor *cursor)
{
	const char *text = cursor_terminated(cursor);

	return *text ? text : NULL;
}
