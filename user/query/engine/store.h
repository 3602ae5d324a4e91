/* Where the interpreter's maps are: in the kernel beside the probes', or in our own memory. */
#pragma once

#include "query/ir/ir.h"

struct store {
	/* `value` may be NULL. */
	bool (*get)(struct store *store, const struct map *map, const void *key, void *value);
	/* False if the map is full. */
	bool (*set)(struct store *store, const struct map *map, const void *key, const void *value);
	/* `step` is an OP_MAP_ADD or an OP_MAP_RAISE. */
	uint64_t (*update)(struct store *store, const struct instruction *step, const void *key,
			   uint64_t word, uint64_t amount);
	bool (*remove)(struct store *store, const struct map *map, const void *key);
	/* Appends each key and its value, and resets the map in the same step. */
	void (*take)(struct store *store, const struct map *map, enum map_reset reset,
		     struct buffer *entries);
	/* How many updates found the map full. */
	uint64_t (*refusals)(struct store *store, const struct map *map);
	void (*free)(struct store *store);
	/* Runs an instruction as BPF, on a whole frame. NULL if the maps are not in the kernel. */
	void (*run)(struct store *store, const struct instruction *step, void *frame);
};
