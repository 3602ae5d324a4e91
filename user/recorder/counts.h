/* Hit counts: for the `counts` command, for trace files, and for the summary at exit. */
#pragma once

#include "capture/capture.h"
#include "recorder/selection.h"
#include "store/console.h"
#include "trace/summary.h"

/* Sent on the control socket. */
enum report_format {
	REPORT_TEXT = 0,
	REPORT_JSON = 1,
	REPORT_PROMETHEUS = 2,
};

#define REPORT_FORMAT_COUNT 3

struct counts {
	const struct catalog *catalog;
	const struct capture *capture;
	const char *recorder_name;
	/* Set once tracing has stopped and every hit has been drained. */
	bool are_final;
};

/* These two read the kernel's counters, so they include hits that are still in the rings. */
uint64_t counts_total(const struct counts *counts);
bool counts_exceed_drained(const struct counts *counts);

void counts_add_to_summary(const struct counts *counts, struct summary *summary);
void counts_add_report(const struct counts *counts, enum report_format format, bool per_cpu,
		       struct buffer *out);
/* A line for each tracepoint that count= selects and that was hit. */
void counts_add_selected(const struct counts *counts, const struct selection *selection,
			 struct buffer *out);
/* Shows the hints of tracepoints that never fired, such as a flag that the program needs. */
void counts_show_hints(const struct counts *counts, struct console *console);
