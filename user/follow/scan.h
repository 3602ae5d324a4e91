/*
 * Scans a process's /proc/PID/maps for new files, has them attached, and marks a gap for any time
 * in which a file may have run unattached.
 */
#pragma once

#include "follow/mmap_events.h"
#include "follow/semaphores.h"
#include "follow/stalls.h"

#define REMEMBERED_PROGRAMS 256

/* What the scans of all processes share. Fill in the fields up to `lifecycle`. */
struct scanner {
	const struct follower_options *options;
	struct followed_objects *objects;
	struct mmap_events *mmap_events;
	const struct lifecycle *lifecycle;
	/* A cache of the program_numbers whose start-up libraries have all been attached. */
	uint32_t scanned_programs[REMEMBERED_PROGRAMS];
};

enum scan_kind {
	SCAN_FIRST, /* tracing begins here, so nothing before it is a gap */
	SCAN_LATER, /* what is newly attached is a gap, unless its load stops for ptrace */
};

/* What scans have found in one process, from `time` on. It borrows all three. */
struct scan *scan_new(struct scanner *scanner, const struct tracee *tracee, struct stall *stall,
		      uint64_t time);
void scan_free(struct scan *scan);
void scan_inherit(struct scan *child, const struct scan *parent);

int scan_run(struct scan *scan, enum scan_kind kind, struct error *error);
/* The same, but a failure becomes a warning and a gap. */
void scan_run_or_warn(struct scan *scan, enum scan_kind kind);
/* For each tick: scans if the mappings may have changed, or the process is stalled. */
void scan_poll(struct scan *scan);

/* The next poll will not skip the process for having used no CPU time. */
void scan_assume_running(struct scan *scan);
/* The next poll that finds it has run will scan it, however recent the last scan is. */
void scan_make_due(struct scan *scan);
/* Makes the next poll scan the process, and take every file as new. */
void scan_reset(struct scan *scan);

/* At an exec of that program_number. It leaves the old program first. */
void scan_enter_program(struct scan *scan, uint32_t program, uint64_t time);
/* Notes that the program and its start-up libraries have been scanned. */
void scan_mark_program_done(struct scan *scan);
/* At an exec or an exit: marks a gap if the program may have had files that were not attached. */
void scan_leave_program(struct scan *scan, uint64_t time);
/* At a detach: reports what only a later poll would have. */
void scan_finish(struct scan *scan);

/* Every file that was mapped before this time has been seen. */
uint64_t scan_complete_until(const struct scan *scan);
const mapping_vector *scan_mappings(const struct scan *scan);
struct semaphore_repairs *scan_semaphores(struct scan *scan);
