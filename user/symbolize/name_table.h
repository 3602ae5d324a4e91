/* Names for ranges of addresses, from text: a perf map, or the kernel's list of its symbols. */
#pragma once

#include "util/buffer.h"
#include "util/vector.h"

struct named_range {
	uint64_t start;
	uint32_t size;
	uint32_t name; /* its offset in `names`, which is higher for one that was added later */
};

/* Zeroed, it is empty. */
struct name_table {
	VECTOR(struct named_range) ranges;
	size_t sorted_count; /* so many, at the front, are by start */
	uint32_t largest;
	struct buffer names;
};

void name_table_add(struct name_table *table, uint64_t start, uint32_t size, const char *name);
/*
 * NULL if no range has the address. Of several, it is the one added last. The name lasts until the
 * next is added.
 */
const char *name_table_find(struct name_table *table, uint64_t address, uint64_t *offset);
void name_table_free(struct name_table *table);
