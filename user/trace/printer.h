/* Shows records as lines of text or JSON. */
#pragma once

#include "trace/record.h"

enum print_style {
	PRINT_LIVE,      /* the layout of OpenJ9's print and iprint */
	PRINT_FORMATTED, /* the layout of OpenJ9's formatter */
	PRINT_JSON,
};

/* Traces that are merged may use the same numbers for different threads. */
struct printed_thread {
	const struct catalog *catalog;
	uint32_t pid;
	uint32_t tid;
};

/* Zeroed, apart from the first two, it is ready. */
struct printer {
	enum print_style style;
	bool indent;
	struct printed_thread last_thread;
	struct thread_depth *depths;
	struct buffer text;
};

/* The column titles of PRINT_FORMATTED. */
void printer_add_heading(const struct printer *printer, const struct catalog *catalog,
			 struct buffer *out);
void printer_add(struct printer *printer, const struct record *record, struct buffer *out);
void printer_forget_thread(struct printer *printer, const struct catalog *catalog,
			   const struct thread *thread);
void printer_free(struct printer *printer);
