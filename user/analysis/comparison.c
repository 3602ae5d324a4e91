#include "analysis/comparison.h"

#define MAX_NAMES 20000
#define MIN_SPANS 5
/* Two runs of one program differ by some percent however many spans they have. */
#define MIN_CHANGE 0.1
#define MIN_CHANGE_NS 1000
/* The square of the normal deviate that chance passes once in 1,000 times. */
#define CRITICAL_SQUARE 10.83

struct batch_means {
	double values[COMPARISON_BATCHES];
	size_t count;
	double mean;
	double squared_error; /* of that mean */
};

static void add_duration(struct span_sample *sample, uint64_t duration)
{
	const uint64_t index = sample->durations.count;

	sample->batch_size += !sample->batch_size;
	if (index == sample->batch_size * COMPARISON_BATCHES) {
		for (size_t i = 0; i < COMPARISON_BATCHES; i++)
			sample->batches[i] =
				2 * i < COMPARISON_BATCHES
					? sample->batches[2 * i] + sample->batches[2 * i + 1]
					: 0;
		sample->batch_size *= 2;
	}
	sample->batches[index / sample->batch_size] += duration;
	histogram_add(&sample->durations, duration);
}

void comparison_add(struct comparison *comparison, const struct span *span)
{
	const struct time_split split = time_split_of(span);
	struct compared_name *name;
	struct span_sample *sample;

	if (span->cut)
		return;
	HASH_FIND(hh, comparison->names, span->name.data, span->kind_length, name);
	if (!name && HASH_COUNT(comparison->names) == MAX_NAMES) {
		comparison->left_out++;
		return;
	}
	if (!name) {
		name = memory_zeroed(1, sizeof(*name) + span->kind_length + 1);
		memcpy(name->text, span->name.data, span->kind_length);
		HASH_ADD(hh, comparison->names, text, span->kind_length, name);
	}
	sample = comparison->is_after ? &name->after : &name->before;
	add_duration(sample, span_duration(span));
	time_split_add(&sample->split, &split);
}

static double square(double value)
{
	return value * value;
}

static struct batch_means means_of(const struct span_sample *sample)
{
	struct batch_means means = { .count = sample->durations.count / sample->batch_size };
	const double count = (double)means.count;

	for (size_t i = 0; i < means.count; i++) {
		means.values[i] = (double)sample->batches[i] / (double)sample->batch_size;
		means.mean += means.values[i] / count;
	}
	for (size_t i = 0; i < means.count; i++)
		means.squared_error += square(means.values[i] - means.mean) / (count - 1) / count;
	return means;
}

/* Welch's t-test. The critical value is the start of its series in the degrees of freedom. */
static bool means_differ(const struct batch_means *a, const struct batch_means *b)
{
	const double freedom = (double)(a->count < b->count ? a->count : b->count) - 1;
	const double z = CRITICAL_SQUARE;
	const double widening =
		1 + (z + 1) / (4 * freedom) + (5 * z * z + 16 * z + 3) / (96 * square(freedom));

	return square(b->mean - a->mean) >
	       z * square(widening) * (a->squared_error + b->squared_error);
}

/* Mann and Whitney's test, which one very slow span cannot blind. */
static bool ranks_differ(const struct batch_means *a, const struct batch_means *b)
{
	const double pairs = (double)(a->count * b->count);
	double wins = 0;

	for (size_t i = 0; i < a->count; i++) {
		for (size_t j = 0; j < b->count; j++)
			wins += (compare_numbers(b->values[j], a->values[i]) + 1) / 2.0;
	}
	return square(wins - pairs / 2) >
	       CRITICAL_SQUARE * pairs * (double)(a->count + b->count + 1) / 12;
}

static bool is_large(double before, double after)
{
	const double low = before < after ? before : after, high = before + after - low;

	return high - low >= MIN_CHANGE_NS && high >= low * (1 + MIN_CHANGE);
}

static enum verdict judge(const struct span_sample *before, const struct span_sample *after)
{
	const double first_median = (double)histogram_percentile(&before->durations, 50),
		     second_median = (double)histogram_percentile(&after->durations, 50);
	struct batch_means first, second;

	if (!before->durations.count || !after->durations.count)
		return before->durations.count ? VERDICT_GONE : VERDICT_NEW;
	if (before->durations.count < MIN_SPANS || after->durations.count < MIN_SPANS)
		return VERDICT_TOO_FEW;
	first = means_of(before);
	second = means_of(after);
	if (is_large(first.mean, second.mean) && means_differ(&first, &second))
		return second.mean > first.mean ? VERDICT_SLOWER : VERDICT_FASTER;
	if (is_large(first_median, second_median) && ranks_differ(&first, &second))
		return second_median > first_median ? VERDICT_SLOWER : VERDICT_FASTER;
	return VERDICT_SAME;
}

static double effect_of(const struct compared_name *name)
{
	const struct span_sample *before = &name->before, *after = &name->after;

	return square((sample_mean(after, after->durations.sum) -
		       sample_mean(before, before->durations.sum)) *
		      (double)(after->durations.count ?: before->durations.count));
}

static int compare_names(const struct compared_name *a, const struct compared_name *b)
{
	return compare_numbers(a->verdict, b->verdict)
		       ?: compare_numbers(effect_of(b), effect_of(a)) ?: strcmp(a->text, b->text);
}

void comparison_judge(struct comparison *comparison)
{
	for (struct compared_name *name = comparison->names; name; name = name->hh.next)
		name->verdict = judge(&name->before, &name->after);
	HASH_SORT(comparison->names, compare_names);
}

static void free_name(struct compared_name *name)
{
	histogram_free(&name->before.durations);
	histogram_free(&name->after.durations);
	free(name);
}

void comparison_free(struct comparison *comparison)
{
	hash_release_all(comparison->names, free_name);
}
