#include "analysis/histogram.h"

/* Each power of two has STEPS buckets. A bucket's word is its number above its count. */
#define STEP_BITS 5
#define STEPS (1U << STEP_BITS)
#define COUNT_BITS 52
#define COUNT_MASK ((UINT64_C(1) << COUNT_BITS) - 1)

static uint64_t number_of(uint64_t value)
{
	const unsigned int shift = value < STEPS ? 0 : highest_bit(value) - STEP_BITS;

	return (uint64_t)shift * STEPS + (value >> shift);
}

static void add_to_bucket(struct histogram *histogram, uint64_t number, uint64_t count)
{
	size_t low = 0, high = histogram->buckets.count;

	while (low < high) {
		const size_t middle = (low + high) / 2;

		if (histogram->buckets.items[middle] >> COUNT_BITS < number)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == histogram->buckets.count ||
	    histogram->buckets.items[low] >> COUNT_BITS != number)
		vector_insert(&histogram->buckets, low, number << COUNT_BITS);
	histogram->buckets.items[low] += count;
}

void histogram_add_totals(struct histogram *histogram, const struct histogram *other)
{
	if (!other->count)
		return;
	if (!histogram->count || other->least < histogram->least)
		histogram->least = other->least;
	if (other->most > histogram->most)
		histogram->most = other->most;
	histogram->count += other->count;
	histogram->sum += other->sum;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
	histogram_add_totals(histogram, &(struct histogram){ 1, value, value, value });
	add_to_bucket(histogram, number_of(value), 1);
}

void histogram_merge(struct histogram *histogram, const struct histogram *other)
{
	histogram_add_totals(histogram, other);
	vector_for_each(word, &other->buckets)
		add_to_bucket(histogram, *word >> COUNT_BITS, *word & COUNT_MASK);
}

struct bucket histogram_bucket(const struct histogram *histogram, size_t index)
{
	const uint64_t word = histogram->buckets.items[index], number = word >> COUNT_BITS;
	const unsigned int shift = number < STEPS ? 0 : number / STEPS - 1;

	return (struct bucket){ (number - (uint64_t)shift * STEPS) << shift, UINT64_C(1) << shift,
				word & COUNT_MASK };
}

uint64_t histogram_percentile(const struct histogram *histogram, double percent)
{
	const double rank = percent * (double)histogram->count / 100;
	uint64_t seen = 0;

	if (rank <= 1)
		return histogram->least;
	for (size_t i = 0; rank <= (double)(histogram->count - 1) && i < histogram->buckets.count;
	     i++) {
		const struct bucket bucket = histogram_bucket(histogram, i);
		const uint64_t middle = bucket.from + bucket.width / 2;

		seen += bucket.count;
		if ((double)seen >= rank)
			return middle < histogram->least  ? histogram->least
			       : middle > histogram->most ? histogram->most
							  : middle;
	}
	return histogram->most;
}

void histogram_free(struct histogram *histogram)
{
	vector_free(&histogram->buckets);
}
