/*
 * The layout of a history file: a header, then blocks, all of one size. Each block belongs to a
 * chain, which is a stream of entries (trace/codec.h) that loses its oldest blocks. Writes are
 * ordered so that the file makes sense at whatever instruction the tracer dies.
 */
#pragma once

#include <stdint.h>

#define HISTORY_MAGIC "TNHIST\0\1"
#define HISTORY_BLOCK_SIZE 4096
#define NO_ENTRY_STARTS UINT16_MAX

struct history_header {
	char magic[8];
	uint64_t records; /* ever written; a hit that is in two chains counts once */
	uint64_t lost;
};

struct history_block {
	uint64_t chain; /* 0 while it is free */
	uint32_t sequence;
	uint16_t used;
	uint16_t first_entry; /* from which it can be decoded without the blocks before it */
	char bytes[HISTORY_BLOCK_SIZE - 16];
};

_Static_assert(sizeof(struct history_block) == HISTORY_BLOCK_SIZE, "blocks are stored as they are");
