/* Durations in buckets that are 1/32 of a power of two wide. Only those in use take room. */
#pragma once

#include <stdint.h>

#include "util/vector.h"

/* Zeroed, it is empty. */
struct histogram {
	uint64_t count;
	uint64_t sum;
	uint64_t least;
	uint64_t most;
	VECTOR(uint64_t) buckets; /* in order; each is its number and its count in one word */
};

struct bucket {
	uint64_t from;
	uint64_t width;
	uint64_t count;
};

/* Its index, from 0. The value must not be 0. */
static inline int highest_bit(uint64_t value)
{
	return __builtin_clzll(1) - __builtin_clzll(value);
}

void histogram_add(struct histogram *histogram, uint64_t value);
/* Adds only the other's count, sum and extremes. */
void histogram_add_totals(struct histogram *histogram, const struct histogram *other);
void histogram_merge(struct histogram *histogram, const struct histogram *other);
/* Within 1.6% of the value of that rank, and exact for the first and the last. 0 if it is empty. */
uint64_t histogram_percentile(const struct histogram *histogram, double percent);
struct bucket histogram_bucket(const struct histogram *histogram, size_t index);
void histogram_free(struct histogram *histogram);
