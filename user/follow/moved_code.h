/*
 * Reports a process that runs a copy of its code, as on huge pages. A uprobe belongs to a file, so
 * the kernel sets none in the copy, and does not recognise a breakpoint that was copied into it.
 */
#pragma once

#include "follow/events.h"

/* One for each process. Fill in the fields up to `pid`, and zero the rest. */
struct moved_code {
	const struct follower_options *options;
	const struct file_set *files;
	pid_t pid;
	bool needs_check;  /* the owner sets this whenever it has read the mappings again */
	uint64_t found_at; /* 0 unless code has moved */
};

/* Warns and marks a gap from `since`, once, if `mappings` lack a site that is on. */
void moved_code_check(struct moved_code *moved, const mapping_vector *mappings, uint64_t since);
/* At the program's end or a detach: extends that gap to now, or makes a last check. */
void moved_code_finish(struct moved_code *moved, const mapping_vector *mappings, uint64_t since);
/* Warns if the wait status is what a copied breakpoint causes. */
void moved_code_explain_death(const struct follower_options *options, pid_t pid, int status);
