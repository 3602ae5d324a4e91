/* Keeps the spans that took longest, whole or still open. The list can be read at any time. */
#pragma once

#include "spans/span.h"
#include "util/heap.h"

#define SLOWEST_MAX_CALLERS 8

/*
 * A copy that outlasts its pairing. Its `span` has no parent, and points into the rest.
 * A keyed one is in no struct request.
 */
struct slow_span {
	struct span span;
	struct span_thread thread;
	struct record exit; /* unused if it is still open */
	struct buffer exit_storage;
	const char *listed_text; /* if it has no entry, what its trace's summary says of that */
	VECTOR(struct buffer) callers; /* the names of the spans around it, nearest first */
};

typedef VECTOR(const struct slow_span *) slow_span_vector;

struct open_start {
	struct thread_key thread;
	int64_t time; /* its entry's own wall time, as in a summary */
};

struct slowest {
	struct span_sink sink; /* for a pairing */
	size_t limit;
	bool skips_listed; /* as a summary has too little of a span for a filter to choose by */
	stream_heap kept;  /* each slow_span under its duration, so the shortest is first */
	VECTOR(struct open_start) open_starts; /* of the spans that were open at the end */
};

/*
 * Keeps up to `limit`, which is at least 1. Of spans that tie for the last place, the first stays.
 */
void slowest_init(struct slowest *slowest, size_t limit);
/*
 * After pairing: adds the open spans that only the summary has, as their entries were overwritten.
 */
void slowest_add_listed(struct slowest *slowest, const struct trace_source *source);
/* Longest first. The caller frees the vector, whose spans last until the sink gets another. */
slow_span_vector slowest_list(const struct slowest *slowest);
void slowest_free(struct slowest *slowest);
