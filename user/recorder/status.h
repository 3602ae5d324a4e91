/*
 * Reports on a recorder: the `status` command, and the summary at exit. It keeps no state of its
 * own.
 */
#pragma once

#include "recorder/triggers.h"

struct status {
	const struct catalog *catalog;
	const struct follower *follower;
	const struct capture *capture;
	struct console *console;
	struct store *store;
	const struct selection *selection;
	struct router *router;
	const struct counts *counts;
	const struct snaps *snaps;
	const struct triggers *triggers;
	const struct lanes *lanes;
	pid_t pid; /* the process that the user named, or 0 */
};

/* What is selected, what was lost, and how far back each thread's history goes. */
void status_add_report(const struct status *status, enum report_format format, struct buffer *out);
/* Hints for tracepoints that never fired, the counts that count= asked for, and the totals. */
void status_show_summary(const struct status *status, bool shows_totals);
