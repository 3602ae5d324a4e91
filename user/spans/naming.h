/* What spans are called, with the labels that an argument or an earlier probe gives them. */
#pragma once

#include "spans/span.h"

/* What one source's catalog says of its spans. Zeroed, it is empty. */
struct span_names {
	size_t known_tracepoints;
	VECTOR(const struct tracepoint *) labelled; /* entries that an earlier probe labels */
	struct entry_name *entries;                 /* the names that have an entry */
	struct buffer key;
};

/* One thread's latest label for each of `labelled`. */
typedef VECTOR(struct buffer) label_vector;

/* Takes in the tracepoints that the catalog has gained since the last call. */
void naming_update(struct span_names *names, const struct catalog *catalog);
/* Whether `exit` names just one span, and the catalog has its entry. */
bool naming_has_entry(struct span_names *names, const struct tracepoint *exit);
/* Keeps the hit's first argument, if it labels later spans. Returns the growth in bytes. */
size_t naming_keep_label(const struct span_names *names, label_vector *labels,
			 const struct record *hit);
/* `hit` is its entry, or else its exit. */
void naming_name_span(const struct span_names *names, const label_vector *labels, struct span *span,
		      const struct record *hit);
void naming_free(struct span_names *names);
