/*
 * Compares the spans of two traces by name, and tells a real change from noise.
 *
 * Spans that are close in time share their luck, so they are no independent samples. Each name's
 * spans are therefore put in batches, in order, and the tests are made on the batches' means.
 */
#pragma once

#include "analysis/histogram.h"
#include "spans/time_split.h"
#include "util/hash.h"

#define COMPARISON_BATCHES 32

/* One name's spans in one trace. */
struct span_sample {
	struct histogram durations;
	struct time_split split;
	uint64_t batches[COMPARISON_BATCHES]; /* sums of `batch_size` durations; the last may have
						 fewer */
	uint64_t batch_size;
};

/* In the order of a report. */
enum verdict {
	VERDICT_SLOWER,
	VERDICT_FASTER,
	VERDICT_NEW,
	VERDICT_GONE,
	VERDICT_TOO_FEW,
	VERDICT_SAME,
};

struct compared_name {
	struct span_sample before;
	struct span_sample after;
	enum verdict verdict; /* set by comparison_judge */
	UT_hash_handle hh;
	char text[];
};

/* Zeroed, it is ready for the first trace. */
struct comparison {
	struct compared_name *names;
	bool is_after;
	uint64_t left_out; /* spans, as there were too many names */
};

void comparison_add(struct comparison *comparison, const struct span *span);
/* Sets the verdicts, and sorts the names by those and then by how much time they gained or lost. */
void comparison_judge(struct comparison *comparison);
void comparison_free(struct comparison *comparison);

/* A total, shared among the sample's spans. */
static inline double sample_mean(const struct span_sample *sample, uint64_t total)
{
	return sample->durations.count ? (double)total / (double)sample->durations.count : 0;
}
