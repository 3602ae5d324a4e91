/* Sorts counter records into tracks, one for each name in each process. */
#pragma once

#include "spans/view.h"

#define COUNTERS_MAX_TRACKS 65536
#define COUNTERS_MAX_BYTES (16 << 20)

struct track {
	uint32_t index;
	uint32_t source;
	uint32_t pid;
	bool is_incremental;
	int64_t multiplier;
	const char *name;
	const char *unit; /* may be empty */
	double sum;
	uint64_t samples;
	UT_hash_handle hh;
	char key[];
};

struct sample {
	const struct track *track;
	bool is_integer; /* as it was recorded */
	int64_t integer;
	double real;
	double level; /* with the multiplier, and summed if it is incremental */
};

/* Zeroed, it is empty. */
struct counters {
	struct track *tracks;
	size_t bytes;
	uint64_t without_room; /* for their tracks */
	uint64_t without_value;
	uint64_t not_finite; /* samples that the caller had to leave out */
	struct buffer key;
};

/* False for a mark that is no counter's, or has no value. */
bool counters_take(struct counters *counters, const struct mark *mark, struct sample *sample);
/* Notes what was left out, and frees them. */
void counters_finish(struct counters *counters, struct view_request *request);
