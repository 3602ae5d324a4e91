/*
 * The lines that `top` shows, sorted and filtered. They are the same with a terminal and without.
 */
#pragma once

#include "live/subscription.h"
#include "top/recent.h"

struct table_line {
	enum {
		LINE_PLAIN,
		LINE_HEADING,
		LINE_OF_NAME,
		LINE_OF_OPEN_SPAN,
	} kind;
	char *text; /* escaped */
	char *span; /* the name, for the last two kinds */
	struct {
		uint64_t since;
		uint64_t id; /* or its thread's, if it is not keyed */
		bool is_keyed;
	} open; /* for the last kind */
};

/* Zeroed, it is sorted by rate. */
struct table {
	size_t order; /* the column */
	int width;    /* of the terminal, or 0 */
	struct buffer filter;
	recent_row_vector rows;
	uint64_t cut;
	VECTOR(struct table_line) lines;
};

/* Returns false if the key is no column's. */
bool table_sort_by_key(struct table *table, int key);
/* Each column's key and title. */
void table_add_keys(struct buffer *out);
/* Makes the lines anew. */
void table_fill(struct table *table, const struct subscription *feed, size_t most_open_spans);
void table_free(struct table *table);
