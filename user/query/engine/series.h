/* Time series: which intervals are kept, and how they are drawn. */
#pragma once

#include "query/engine/output.h"

/* The numbers of intervals. They are the same for all of a map's keys. */
struct series_window {
	uint64_t first;
	uint64_t last;
};

struct series_point {
	uint64_t interval;
	uint64_t value;
};

struct series {
	const struct map *map;
	bool is_signed;
	struct series_window window;
	VECTOR(struct series_point) points; /* in order; there is at least one */
};

static inline uint64_t series_interval_of(const struct map *map, const char *key)
{
	return word_at(key + map_key_size(map) - WORD);
}

/* `entries` is as store.take gives it. */
struct series_window series_find_window(const struct map *map, const struct buffer *entries);
void series_print(struct query_output *output, const struct series *series);
