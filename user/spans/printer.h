/* Shows records as lines of text or JSON, and can indent them by the spans that are open. */
#pragma once

#include "records/layout.h"
#include "spans/span.h"
#include "spans/table.h"

/* Set `style` and `indent`, at any time, and layout.thread_display. Zero the rest. */
struct printer {
	enum print_style style;
	bool indent;
	struct line_layout layout;
	struct span_table threads;
	size_t open_spans; /* on all of them */
};

/* Prints a chosen record. Any other still counts in matching exits with entries. */
void printer_take(struct printer *printer, const struct trace_source *source,
		  const struct record *record, enum choice choice, struct buffer *out);
/* These two are for a live recorder's records. */
void printer_add(struct printer *printer, const struct record *record, struct buffer *out);
void printer_end_thread(struct printer *printer, const struct thread *thread);
void printer_free(struct printer *printer);
