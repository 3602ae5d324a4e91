/* A script's @map: what it holds, and how its entries are laid out. */
#pragma once

#include "query/tree/types.h"

#define LHIST_MAX_STEPS 1000
#define HIST_MAX_BITS 5
/* One for what is below 0, and 1 << bits for each power of two, where that has as many values. */
#define HIST_BUCKETS(bits) (1 + ((WORD_BITS + 1 - (bits)) << (bits)))
#define MAP_MAX_VALUE_WORDS HIST_BUCKETS(HIST_MAX_BITS)
#define MAP_MAX_KEYS (1 << 24)

/* Beside each is an entry's value. */
enum aggregation {
	AGGREGATION_NONE = 0,   /* what was assigned */
	AGGREGATION_COUNT,      /* the count */
	AGGREGATION_SUM,        /* the sum */
	AGGREGATION_MIN,        /* the least XOR map_extreme_mask, and the number of updates */
	AGGREGATION_MAX,        /* the greatest XOR map_extreme_mask, and the number of updates */
	AGGREGATION_AVG,        /* the sum, and the number of updates */
	AGGREGATION_STATS,      /* the sum, and the number of updates */
	AGGREGATION_HIST,       /* a count for each bucket */
	AGGREGATION_LHIST,      /* a count for each bucket */
	AGGREGATION_PERCENTILE, /* as a hist, with the greatest in place of the first bucket */
	AGGREGATION_LAST,       /* the latest value, in a time series */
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
	uint32_t bits;            /* of a hist: those after the highest that choose a bucket */
	bool has_bits;
	/* In a time series, the key is followed by the time divided by `interval`. */
	bool is_series;
	uint64_t interval;
	uint32_t interval_count; /* how many of the latest are kept */
	uint32_t most_keys;      /* if the script declares that */
	bool evicts;             /* once it is full, the entry that has been unused longest */
	int32_t readers;         /* how many of its uses in the script may read an entry */
	bool is_fixed;   /* code has been compiled for its layout, so its types cannot grow */
	bool is_guessed; /* it is assumed to hold integers, as no assignment gave it a type */
};

static inline bool map_is_known(const struct map *map)
{
	return map->key && map->value;
}

static inline bool map_is_histogram(const struct map *map)
{
	return map->aggregation == AGGREGATION_HIST || map->aggregation == AGGREGATION_LHIST ||
	       map->aggregation == AGGREGATION_PERCENTILE;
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
	return (map->key->form == FORM_NONE ? WORD : type_storage(map->key)) +
	       (map->is_series ? WORD : 0);
}

static inline uint32_t map_value_size(const struct map *map)
{
	if (map->aggregation == AGGREGATION_NONE)
		return type_storage(map->value);
	if (map->aggregation == AGGREGATION_LHIST)
		return ((map->high - map->low) / map->step + 2) * WORD;
	if (map_is_histogram(map))
		return HIST_BUCKETS(map->bits) * WORD;
	return map_counts_updates(map) ? 2 * WORD : WORD;
}

/* Adds an aggregation's value to another, as of two CPUs. */
static inline void map_combine(const struct map *map, uint64_t *total, const uint64_t *added)
{
	const bool starts_with_greatest =
		map_keeps_extreme(map) || map->aggregation == AGGREGATION_PERCENTILE;

	for (size_t i = 0; i < map_value_size(map) / WORD; i++)
		total[i] = i || !starts_with_greatest ? total[i] + added[i]
			   : added[i] > total[i]      ? added[i]
						      : total[i];
}

/* min and max keep the greatest of their values XOR this, so that an entry can start from zero. */
static inline uint64_t map_extreme_mask(const struct map *map)
{
	const uint64_t sign = type_orders_signed(map->value) ? SIGN_BIT : 0;

	return map->aggregation == AGGREGATION_MIN ? ~sign : sign;
}
