/*
 * Trace chunks and history blocks are streams of entries (docs/reference/trace-format.md). An entry
 * is its kind and then, for all but a hit, the size of its fields, so a reader can skip an unknown
 * one.
 */
#pragma once

#include "util/varint.h"

/* Stored in trace files. */
enum entry_kind {
	ENTRY_CLOCK = 1,
	ENTRY_THREAD = 2,
	ENTRY_SITE = 3,
	ENTRY_LOSS = 4,
	ENTRY_SESSION = 5,
	ENTRY_PROCESS = 6,
	ENTRY_COUNT = 7,
	ENTRY_OPEN_SPAN = 8,
	ENTRY_SUMMARY = 9,
	ENTRY_FRAME = 11,
	ENTRY_ORIGIN = 12, /* the caller and the stack of the next hit */
	ENTRY_INDEX = 13,
	ENTRY_TIMES = 14, /* of the thread in a slot */
	ENTRY_KERNEL_LOSS = 15,
	ENTRY_WAIT = 16,
	ENTRY_SAMPLE = 17,
	ENTRY_STATE = 18,
	ENTRY_CRASH = 19,
	ENTRY_FIRST_HIT = 32, /* a hit's kind is this plus its site's index */
};

struct entry {
	uint64_t kind;
	struct cursor fields; /* for any kind but a hit */
};

/* Add the entry's fields after this, and then pass what it returns to wire_prefix_size. */
static inline size_t entry_begin(struct buffer *out, enum entry_kind kind)
{
	wire_add_number(out, kind);
	return out->length;
}
