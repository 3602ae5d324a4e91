/* Shows records as lines of text or JSON. */
#pragma once

#include "trace/record.h"

enum print_style {
	PRINT_LIVE,      /* the layout of OpenJ9's print and iprint */
	PRINT_FORMATTED, /* the layout of OpenJ9's formatter */
	PRINT_JSON,
};

/* Zeroed, apart from the first two, it is ready. */
struct printer {
	enum print_style style;
	bool indent;
	uint32_t last_tid;
	struct thread_depth *depths;
	struct buffer text;
};

/* The column titles of PRINT_FORMATTED. */
void printer_add_heading(struct buffer *out);
void printer_add(struct printer *printer, const struct record *record, struct buffer *out);
void printer_forget_thread(struct printer *printer, uint32_t tid);
void printer_free(struct printer *printer);
