/* Writes protocol buffer fields. The two schemas that need it are small, and are streamed. */
#pragma once

#include "util/varint.h"

#define WIRE_TYPE_BITS 3

enum wire_type {
	WIRE_NUMBER = 0,
	WIRE_FIXED_64 = 1,
	WIRE_BYTES = 2,
};

static inline void proto_key(struct buffer *out, unsigned int field, enum wire_type type)
{
	wire_add_number(out, (uint64_t)field << WIRE_TYPE_BITS | type);
}

/* A negative number goes as its two's complement. */
static inline void proto_number(struct buffer *out, unsigned int field, uint64_t number)
{
	proto_key(out, field, WIRE_NUMBER);
	wire_add_number(out, number);
}

static inline void proto_double(struct buffer *out, unsigned int field, double number)
{
	proto_key(out, field, WIRE_FIXED_64);
	buffer_add(out, &number, sizeof(number));
}

/* A message's fields, or a packed list, go between this and wire_prefix_size. */
static inline size_t proto_begin(struct buffer *out, unsigned int field)
{
	proto_key(out, field, WIRE_BYTES);
	return out->length;
}

/* Each byte of invalid UTF-8 becomes U+FFFD. */
void proto_text(struct buffer *out, unsigned int field, const char *text, size_t length);

static inline void proto_string(struct buffer *out, unsigned int field, const char *text)
{
	proto_text(out, field, text, strlen(text));
}
