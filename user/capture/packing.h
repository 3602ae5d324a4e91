/*
 * Turns the body of a hit's message into a record's payload. The usual hit, with numbers and
 * strings that were all read whole, takes a fast path that is planned once for its site. Any other
 * takes the general path, which gives the same bytes.
 */
#pragma once

#include "records/record.h"

enum packing_step {
	PACK_UNSIGNED,
	PACK_SIGNED,
	PACK_DOUBLE,
	PACK_STRING,
};

struct packing {
	uint8_t count; /* of arguments; 0 if the site cannot take the fast path */
	bool has_only_integers;
	struct {
		uint8_t step;
		uint8_t size; /* of the operand */
		bool is_signed;
	} arguments[WIRE_MAX_ARGUMENTS];
};

struct packing packing_for_site(const struct site *site);
/*
 * The general path. `unreadable` has a bit for each argument. Returns the payload's size, or 0 if
 * the body is too short for the arguments.
 */
size_t packing_apply_general(const struct site *site, uint16_t unreadable, const char *body,
			     size_t size, char *payload);

static ALWAYS_INLINE char *packing_add_integer(const struct packing *packing, const char *body,
					       size_t index, char *end)
{
	uint64_t bits;

	memcpy(&bits, body + index * sizeof(bits), sizeof(bits));
	if (packing->arguments[index].size != sizeof(bits))
		bits = integer_extend(bits, packing->arguments[index].size,
				      packing->arguments[index].is_signed);
	return varint_store(end, packing->arguments[index].step == PACK_SIGNED
					 ? zigzag_encode((int64_t)bits)
					 : bits);
}

/* For a site that has more than integers. Returns the payload's end, or NULL. */
char *packing_add_any(const struct packing *packing, const char *body, size_t size, char *end);

/* The fast path. Returns the payload's size, or 0 if this hit needs the general one. */
static inline size_t packing_apply(const struct packing *packing, const char *body, size_t size,
				   char *payload)
{
	const size_t count = packing->count;
	char *end = payload + 1;

	if (UNLIKELY(!count || size < count * sizeof(uint64_t)))
		return 0;
	payload[0] = 0; /* every status is VALUE_OK */
	if (!packing->has_only_integers) {
		end = packing_add_any(packing, body, size, end);
		return end ? end - payload : 0;
	}
	for (size_t i = 0; i < count; i++)
		end = packing_add_integer(packing, body, i, end);
	return end - payload;
}
