/*
 * Chooses the spans to explain: the one that caused a snap, and those that most exceed their
 * median.
 */
#pragma once

#include "analysis/histogram.h"
#include "analysis/view.h"
#include "options/selector.h"
#include "util/heap.h"
#include "why/subject.h"

struct span_name {
	struct histogram durations;
	stream_heap longest; /* of struct subject, by duration */
	UT_hash_handle hh;
	char text[];
};

typedef VECTOR(struct subject *) subject_vector;

/* Set the first six, and zero the rest. */
struct subjects {
	const source_vector *sources;
	size_t limit;
	const char *pattern; /* with it, only spans that it or the selectors match */
	const selector_vector *selectors;
	const struct evidence *evidence;
	struct span_filter filter;
	struct span_name *names;
	subject_vector open;        /* every span that was still open at the end */
	subject_vector snap_causes; /* by the source's place in `sources`; NULL for none */
	subject_vector wanted_open; /* borrowed from `open` */
	uint64_t cut;               /* wanted spans that began, and have no known end */
};

void subjects_take_span(struct subjects *subjects, const struct span *span);
/*
 * Of a span that it has just taken. NULL if that is cut, and not still open. The caller frees it.
 */
struct subject *subjects_copy_span(struct subjects *subjects, const struct span *span);
/* An open span that only a summary has, as its entry is gone. */
void subjects_take_listed(struct subjects *subjects, const struct trace_source *source,
			  const struct open_span *listed);
/* After the pairing, which gives those that are keyed, adds the rest of them. */
void subjects_add_listed(struct subjects *subjects);
/* Up to the limit, the worst first. The caller frees the vector alone. */
subject_vector subjects_list_worst(const struct subjects *subjects);
/* Those of all the spans that are kept so far, and of `others`. The caller frees it. */
struct window *subjects_list_windows(const struct subjects *subjects, const subject_vector *others,
				     size_t *count);
void subjects_free(struct subjects *subjects);

/* 0 if no span of its name has ended. */
uint64_t subject_median(const struct subject *subject);
bool subjects_are_same(const struct subject *a, const struct subject *b);
