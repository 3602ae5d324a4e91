/* Chooses the spans to explain: the one that caused a snap, and those that most exceed their
 * median. */
#pragma once

#include "analysis/histogram.h"
#include "options/selector.h"
#include "util/heap.h"
#include "why/evidence.h"

struct span_name {
	struct histogram durations;
	stream_heap longest; /* of struct subject, by duration */
	UT_hash_handle hh;
	char text[];
};

struct subject {
	const struct span_name *name;
	char *text;
	struct thread thread;
	const struct trace_source *source;
	struct window window;
	struct time_split split;
	struct window known; /* the part of the window that the split covers */
	uint64_t since;      /* its entry's own wall time, as in a summary */
	bool is_open;
	bool has_failed;
};

typedef VECTOR(struct subject *) subject_vector;

/* Set the first four, and zero the rest. */
struct subjects {
	const source_vector *sources;
	size_t limit;
	const char *pattern; /* with it, only spans that it or the selectors match */
	const selector_vector *selectors;
	struct span_name *names;
	subject_vector open;        /* every span that was still open at the end */
	subject_vector snap_causes; /* by the source's place in `sources`; NULL for none */
	subject_vector wanted_open; /* borrowed from `open` */
};

void subjects_take_span(struct subjects *subjects, const struct span *span);
/* After the pairing: adds the open spans that only a summary has, as their entries are gone. */
void subjects_add_listed(struct subjects *subjects, const struct evidence *evidence);
/* Up to the limit, the worst first. The caller frees the vector alone. */
subject_vector subjects_list_worst(const struct subjects *subjects);
/* Those of all the spans that are kept so far. The caller frees it. */
struct window *subjects_list_windows(const struct subjects *subjects, size_t *count);
void subjects_free(struct subjects *subjects);

/* 0 if no span of its name has ended. */
uint64_t subject_median(const struct subject *subject);
bool subjects_are_same(const struct subject *a, const struct subject *b);
