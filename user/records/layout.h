/* The columns of a printed hit, between its time and its text. */
#pragma once

#include "records/record.h"

enum print_style {
	PRINT_LIVE,      /* the layout of OpenJ9's print and iprint */
	PRINT_FORMATTED, /* the layout of OpenJ9's formatter */
	PRINT_JSON,
};

/* Part of the control protocol. */
enum thread_display {
	SHOW_DECIMAL_TIDS = 1,
	SHOW_THREAD_NAMES = 2,
};

/* Traces that are merged may use the same numbers for different threads. */
struct printed_thread {
	const struct catalog *catalog;
	uint32_t pid;
	uint32_t tid;
};

#define KEPT_COLUMNS_COUNT 16

/* A site's id and name as they were last laid out, which is a third of the work on a line. */
struct kept_columns {
	const struct site *site;
	size_t widths; /* it changes whenever the width of a column may have */
	size_t length;
	char text[96];
};

/* Set the fields up to `depth`, zero the rest, and free `scratch` at the end. */
struct line_layout {
	enum print_style style;
	unsigned int thread_display;
	bool indent;
	size_t depth;                      /* in spans, if it indents */
	struct printed_thread last_thread; /* a line from another thread is marked with * */
	struct buffer scratch;
	struct kept_columns kept[KEPT_COLUMNS_COUNT]; /* by the site's index */
};

/* The column titles of PRINT_FORMATTED. */
void layout_add_heading(bool indent, unsigned int thread_display, const struct catalog *catalog,
			struct buffer *out);
void layout_add_columns(struct line_layout *layout, const struct record *hit, struct buffer *out);
