/*
 * A short way from a hit to its payload, for the usual one: numbers and strings, all read whole.
 * It gives the same bytes as site_payload_from_hit, which takes every other.
 */
#pragma once

#include "trace/record.h"

enum packing_step {
	PACK_UNSIGNED,
	PACK_SIGNED,
	PACK_DOUBLE,
	PACK_STRING,
};

struct packing {
	uint8_t count; /* 0 if the site cannot go this way */
	struct {
		uint8_t step;
		uint8_t size; /* of the operand */
		bool is_signed;
	} arguments[WIRE_MAX_ARGUMENTS];
};

/* Returns the payload's size, or 0 if this hit must go the long way. */
static inline size_t packing_apply(const struct packing *packing, const char *body, size_t size,
				   char *payload)
{
	const size_t count = packing->count;
	const char *text = body + count * sizeof(uint64_t);
	char *end = payload + 1;

	if (UNLIKELY(!count || size < count * sizeof(uint64_t)))
		return 0;
	payload[0] = 0; /* every status is VALUE_OK */
	for (size_t i = 0; i < count; i++) {
		const enum packing_step step = packing->arguments[i].step;
		uint64_t bits;

		memcpy(&bits, body + i * sizeof(bits), sizeof(bits));
		if (packing->arguments[i].size != sizeof(bits))
			bits = integer_extend(bits, packing->arguments[i].size,
					      packing->arguments[i].is_signed);
		if (LIKELY(step <= PACK_SIGNED)) {
			end = varint_store(end, step == PACK_SIGNED ? zigzag_encode((int64_t)bits)
								    : bits);
		} else if (step == PACK_DOUBLE) {
			end = mempcpy(end, &bits, sizeof(bits));
		} else {
			const size_t left = body + size - text, length = strnlen(text, left);

			if (length + 2 > left || length > STRING_MAX_LENGTH ||
			    text[length + 1] != STRING_OK)
				return 0;
			end = mempcpy(varint_store(end, length), text, length);
			text += length + 2;
		}
	}
	return end - payload;
}
