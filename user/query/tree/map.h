/* A script's @map: what it holds, and how its entries are laid out. */
#pragma once

#include "query/tree/types.h"

#define HIST_BUCKETS 66 /* below 0, 0, and one for each bit */
#define LHIST_MAX_STEPS 1000

/* Beside each is an entry's value. */
enum aggregation {
	AGGREGATION_NONE = 0, /* what was assigned */
	AGGREGATION_COUNT,    /* the count */
	AGGREGATION_SUM,      /* the sum */
	AGGREGATION_MIN,      /* the least XOR map_extreme_mask, and the number of updates */
	AGGREGATION_MAX,      /* the greatest XOR map_extreme_mask, and the number of updates */
	AGGREGATION_AVG,      /* the sum, and the number of updates */
	AGGREGATION_STATS,    /* the sum, and the number of updates */
	AGGREGATION_HIST,     /* a count for each bucket */
	AGGREGATION_LHIST,    /* a count for each bucket */
};

/* What is done to a map in the same step as reading it. */
enum map_reset {
	MAP_KEEP = 0,
	MAP_CLEAR,
	MAP_ZERO,
};

struct map {
	uint32_t index; /* in script.maps */
	const char *name;
	struct location first_use;
	bool is_assigned;
	bool is_overwritten; /* by anything but an aggregation, an addition or a subtraction */
	bool is_hidden;      /* the compiler added it, for spans */
	enum aggregation aggregation;
	bool is_emptied; /* by clear() or zero(), while probes may be firing */
	/* NULL until it is inferred. With no key it is type_none, and stored as a word of zero. */
	const struct type *key;
	const struct type *value; /* or of what is aggregated; NULL until it is inferred */
	int64_t low, high, step;  /* of an lhist */
	int32_t readers;          /* how many of its uses in the script may read an entry */
	bool is_fixed;   /* code has been compiled for its layout, so its types cannot grow */
	bool is_guessed; /* it is assumed to hold integers, as no assignment gave it a type */
};

static inline bool map_is_known(const struct map *map)
{
	return map->key && map->value;
}

static inline bool map_is_histogram(const struct map *map)
{
	return map->aggregation == AGGREGATION_HIST || map->aggregation == AGGREGATION_LHIST;
}

static inline bool map_keeps_extreme(const struct map *map)
{
	return map->aggregation == AGGREGATION_MIN || map->aggregation == AGGREGATION_MAX;
}

static inline bool map_keeps_average(const struct map *map)
{
	return map->aggregation == AGGREGATION_AVG || map->aggregation == AGGREGATION_STATS;
}

static inline bool map_counts_updates(const struct map *map)
{
	return map_keeps_extreme(map) || map_keeps_average(map);
}

static inline uint32_t map_key_size(const struct map *map)
{
	return map->key->form == FORM_NONE ? WORD : type_storage(map->key);
}

static inline uint32_t map_value_size(const struct map *map)
{
	if (map->aggregation == AGGREGATION_NONE)
		return type_storage(map->value);
	if (map->aggregation == AGGREGATION_HIST)
		return HIST_BUCKETS * WORD;
	if (map->aggregation == AGGREGATION_LHIST)
		return ((map->high - map->low) / map->step + 2) * WORD;
	return map_counts_updates(map) ? 2 * WORD : WORD;
}

/* min and max keep the greatest of their values XOR this, so that an entry can start from zero. */
static inline uint64_t map_extreme_mask(const struct map *map)
{
	const uint64_t sign = type_orders_signed(map->value) ? SIGN_BIT : 0;

	return map->aggregation == AGGREGATION_MIN ? ~sign : sign;
}
