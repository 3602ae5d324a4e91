/* The records that `format`, `report` and `export` show. */
#pragma once

#include "options/selector.h"
#include "spans/span.h"

/* Fill in the four strings, which may be NULL, and zero the rest. */
struct record_filter {
	const char *threads;
	const char *only;
	const char *since;
	const char *until;

	string_vector thread_patterns; /* names, and tids in decimal */
	selector_vector selectors;
	uint64_t first_time;
	uint64_t last_time;
};

/* Times that are not absolute count from `start`, the time of the first record. */
int record_filter_prepare(struct record_filter *filter, uint64_t start, struct error *error);
/* A loss could have been any tracepoint's and any thread's, so only its time can rule it out. */
enum choice record_filter_choose(const struct record_filter *filter, const struct record *record);
void record_filter_free(struct record_filter *filter);
