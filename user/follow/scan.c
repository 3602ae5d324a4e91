#include "follow/scan.h"

#include "follow/dispatch.h"
#include "follow/moved_code.h"
#include "helper/call.h"
#include "os/file.h"

/*
 * The pause after a scan is this many times as long as the scan took. During the pause, only a
 * change of VmLib or an mmap event causes another.
 */
#define SCAN_PAUSE_FACTOR 200
/* A loader also reads as consistent before it begins, so that counts only this long after exec. */
#define LOADER_START_TIME (FOLLOWER_TICK / 2)
/* How long polling waits for a loader to protect the RELRO copy of a semaphore. */
#define REPAIR_TIMEOUT (2 * LOAD_TIMEOUT)

static const char came_and_went[] =
	"a file was mapped, and may have run before it could be examined";

struct scan {
	struct scanner *scanner;
	const struct tracee *tracee;
	struct stall *stall;
	pid_t pid;

	/* As of the last scan. */
	mapping_vector mappings;
	uint64_t complete_until;
	uint64_t cpu_time;
	int64_t library_size;
	uint64_t next_due;
	uint64_t deferred_since; /* it has had a file that is not attached yet; or 0 */

	uint32_t program;        /* its program_number */
	uint64_t unscanned_exec; /* when it began, until its start-up libraries are seen; then 0 */
	bool uses_dispatch;      /* its program has turned on Syscall User Dispatch, or may */

	struct mmap_queue *mmap_queue;
	struct semaphore_repairs semaphores;
	struct moved_code moved_code;
};

struct scan *scan_new(struct scanner *scanner, const struct tracee *tracee, struct stall *stall,
		      uint64_t time)
{
	struct scan *scan = memory_zeroed(1, sizeof(*scan));

	*scan = (struct scan){
		.scanner = scanner,
		.tracee = tracee,
		.stall = stall,
		.pid = tracee->pid,
		.complete_until = time,
		.mmap_queue = mmap_queue_new(scanner->mmap_events, tracee),
		.semaphores = { scanner->options, tracee->pid },
		.moved_code = { scanner->options, &scanner->objects->files, tracee->pid },
	};
	return scan;
}

void scan_free(struct scan *scan)
{
	mappings_free(&scan->mappings);
	mmap_queue_free(scan->mmap_queue);
	semaphores_free(&scan->semaphores);
	free(scan);
}

void scan_inherit(struct scan *child, const struct scan *parent)
{
	/* Whatever the parent had mapped unseen, the child has too. */
	child->complete_until = parent->complete_until;
	child->uses_dispatch = parent->uses_dispatch;
	semaphores_inherit(&child->semaphores, &parent->semaphores);
	vector_for_each(mapping, &parent->mappings)
		vector_push(&child->mappings,
			    (struct mapping){ mapping->start, .inode = mapping->inode });
}

static void mark_gap(const struct scan *scan, uint64_t since, const char *cause)
{
	follower_emit(scan->scanner->options, gap, scan->pid, since, cause);
}

static uint32_t *program_slot(const struct scan *scan)
{
	return &scan->scanner->scanned_programs[scan->program % REMEMBERED_PROGRAMS];
}

void scan_mark_program_done(struct scan *scan)
{
	scan->unscanned_exec = 0;
	*program_slot(scan) = scan->program;
}

void scan_finish(struct scan *scan)
{
	moved_code_finish(&scan->moved_code, &scan->mappings, scan->complete_until);
	stalls_finish(scan->scanner->options, scan->stall);
}

void scan_leave_program(struct scan *scan, uint64_t time)
{
	uint64_t missed_since;

	mmap_events_read(scan->scanner->mmap_events);
	scan_finish(scan);
	mappings_free(&scan->mappings);
	missed_since = mmap_queue_reconcile(scan->mmap_queue, &scan->mappings, time, true);
	if (scan->deferred_since)
		missed_since = scan->deferred_since;
	if (scan->unscanned_exec && !tracee_is_in_loader(scan->tracee, scan->unscanned_exec))
		mark_gap(scan, scan->unscanned_exec,
			 "a new program ended before it could be examined");
	else if (missed_since)
		mark_gap(scan, missed_since, came_and_went);
	scan->unscanned_exec = scan->deferred_since = 0;
	semaphores_abandon(&scan->semaphores);
	scan->scanner->objects->may_have_unused = true;
}

void scan_enter_program(struct scan *scan, uint32_t program, uint64_t time)
{
	scan_leave_program(scan, time);
	scan->complete_until = time;
	scan->program = program;
	scan->uses_dispatch = false;
	if (*program_slot(scan) != program)
		scan->unscanned_exec = time;
}

/* Whether a new program's loader has mapped all of its start-up libraries. */
static bool has_finished_loading(const struct scan *scan, pid_t thread)
{
	struct loader loader;
	bool is_consistent;

	if (!scan->unscanned_exec || clock_now() < scan->unscanned_exec + LOADER_START_TIME)
		return false;
	loader_find(&loader, thread);
	is_consistent = loader_is_consistent(&loader, thread);
	file_close(&loader.fd);
	return is_consistent;
}

/* Returns whether that turned anything on. */
static bool attach(struct scan *scan, const mapped_vector *objects)
{
	const bool is_new = objects_attach(scan->scanner->objects, scan->pid, objects);

	vector_for_each(mapped, objects)
		semaphores_add(&scan->semaphores, mapped, scan->complete_until);
	return is_new;
}

/*
 * Attaches to what a scan has found. A file that a loader is still working on is deferred if
 * attaching would raise the wrong semaphores. Returns whether hits may have been missed.
 */
static bool attach_found(struct scan *scan, pid_t thread, const mapped_vector *found,
			 enum scan_kind kind, bool *defers)
{
	const bool may_defer =
		kind == SCAN_LATER && clock_now() < scan->complete_until + LOAD_TIMEOUT;
	mapped_vector in_time = { 0 }, late = { 0 };
	bool has_missed;

	vector_for_each(mapped, found) {
		if (kind == SCAN_FIRST || mmap_queue_stops_for(scan->mmap_queue, mapped->object))
			vector_push(&in_time, *mapped);
		else if (may_defer && !semaphores_are_safe_to_attach(thread, mapped))
			*defers = true;
		else
			vector_push(&late, *mapped);
	}
	has_missed = attach(scan, &late);
	attach(scan, &in_time);
	vector_free(&in_time);
	vector_free(&late);
	return has_missed;
}

/* Ends a scan that began at `start` and deferred nothing. */
static void complete(struct scan *scan, uint64_t start, enum scan_kind kind, bool has_missed)
{
	const bool is_first = kind == SCAN_FIRST;
	const uint64_t unseen_since = mmap_queue_reconcile(
		scan->mmap_queue, &scan->mappings, is_first ? clock_now() : start, is_first);
	const uint64_t since = unseen_since && unseen_since < scan->complete_until
				       ? unseen_since
				       : scan->complete_until;

	if (has_missed || scan->deferred_since)
		mark_gap(scan, since, "a file with probes was mapped");
	else if (unseen_since && !is_first)
		mark_gap(scan, unseen_since, came_and_went);
	scan->deferred_since = 0;
	scan->complete_until = start;
}

static void check_dispatch(struct scan *scan, pid_t thread, enum scan_kind kind)
{
	const struct scanner *scanner = scan->scanner;

	scan->uses_dispatch |=
		scanner->objects->files.has_found_dispatch ||
		(kind == SCAN_FIRST && lifecycle_uses_dispatch(scanner->lifecycle, scan->pid));
	if (scan->uses_dispatch)
		dispatch_avoid_long_nops(scanner->objects, thread, &scan->mappings);
}

int scan_run(struct scan *scan, enum scan_kind kind, struct error *error)
{
	const struct scanner *scanner = scan->scanner;
	const uint64_t start = clock_now(), cpu_time = process_cpu_time(scan->pid);
	/* VmLib is read before the mappings, so that a load in between causes another scan. */
	const struct thread_status live = process_find_live_thread(scan->pid);
	const size_t mapping_count = scan->mappings.count;
	mapped_vector found = { 0 };
	bool is_loaded, has_missed, defers;
	int result;

	if (!live.tid)
		return 0;
	is_loaded = has_finished_loading(scan, live.tid);
	scan->library_size = live.library_size;
	mmap_events_read(scanner->mmap_events);
	/* A file that is loaded again may be at its old address, and would not seem new. */
	if (scan->deferred_since || mmap_queue_has_risky_file(scan->mmap_queue))
		mappings_free(&scan->mappings);
	result = file_set_scan(&scanner->objects->files, live.tid, &scan->mappings, &found, error);
	scan->moved_code.needs_check = true;
	defers = scanner->objects->files.awaits_writer;
	if (scanner->options->events.scanned)
		follower_emit(scanner->options, scanned, scan->pid, live.tid, &scan->mappings,
			      start);
	mmap_events_read(scanner->mmap_events);
	scanner->objects->may_have_unused |= scan->mappings.count < mapping_count;
	if (is_loaded && scan->mappings.count)
		scan_mark_program_done(scan);
	scan->cpu_time = cpu_time;
	scan->next_due = start + (found.count ? 0 : (clock_now() - start) * SCAN_PAUSE_FACTOR);
	check_dispatch(scan, live.tid, kind);
	has_missed = attach_found(scan, live.tid, &found, kind, &defers);
	if (defers)
		scan->deferred_since = scan->complete_until;
	else
		complete(scan, start, kind, has_missed);
	if (!tracee_has_hook(scan->tracee) && !scan->tracee->is_starting)
		semaphores_repair(&scan->semaphores, REPAIR_RUNNING);
	vector_free(&found);
	return result;
}

void scan_run_or_warn(struct scan *scan, enum scan_kind kind)
{
	const uint64_t since = scan->complete_until;
	struct error error;

	if (scan_run(scan, kind, &error)) {
		follower_emit(scan->scanner->options, warn, error.text);
		mark_gap(scan, since, "a file could not be read, and is not traced");
	}
}

/* With a hook on the loader, repairs are made in ptrace stops, unless none comes in time. */
static void poll_semaphores(struct scan *scan)
{
	const uint64_t age = clock_now() - scan->semaphores.pending.items[0].since;

	if (!tracee_has_hook(scan->tracee))
		semaphores_repair(&scan->semaphores,
				  age < REPAIR_TIMEOUT ? REPAIR_RUNNING : REPAIR_LAST_TRY);
	else if (age > STOP_TIMEOUT)
		semaphores_repair(&scan->semaphores, REPAIR_LAST_TRY);
}

/* Most processes are asleep at any tick, and cost one system call each. */
static void poll_mappings(struct scan *scan)
{
	const bool must_scan = !mmap_queue_is_empty(scan->mmap_queue) || scan->deferred_since;
	const uint64_t now = clock_now();

	moved_code_check(&scan->moved_code, &scan->mappings, scan->complete_until);
	if (!must_scan && !scan->unscanned_exec && process_cpu_time(scan->pid) == scan->cpu_time) {
		/* CPU time is added up at scheduler ticks, so it can lag a little. */
		if (scan->complete_until < now - FOLLOWER_TICK)
			scan->complete_until = now - FOLLOWER_TICK;
	} else if (must_scan || now >= scan->next_due ||
		   process_status_field(scan->pid, "VmLib") != scan->library_size) {
		scan_run_or_warn(scan, SCAN_LATER);
	}
	if (scan->semaphores.pending.count)
		poll_semaphores(scan);
}

/*
 * Any step may have been skipped in a stall, so after it every file is scanned as if it were new.
 */
static void retry_stalled(struct scan *scan, struct stall_check check)
{
	const struct follower_options *options = scan->scanner->options;

	scan_run_or_warn(scan, SCAN_LATER);
	/* While no link can be made, each try would only be another warning and another gap. */
	if (stalls_check(options, scan->stall, check) || helper_call_is_refused(SUBJECT_LINKS))
		return;
	mappings_free(&scan->mappings);
	scan_run_or_warn(scan, SCAN_LATER);
	if (!stalls_check(options, scan->stall, check))
		stalls_finish(options, scan->stall);
}

void scan_poll(struct scan *scan)
{
	const struct stall_check check = stalls_begin(scan->complete_until);

	if (scan->tracee->is_starting)
		return;
	if (scan->stall->since)
		retry_stalled(scan, check);
	else
		poll_mappings(scan);
	stalls_check(scan->scanner->options, scan->stall, check);
}

void scan_assume_running(struct scan *scan)
{
	scan->cpu_time = 0;
}

void scan_make_due(struct scan *scan)
{
	scan->next_due = 0;
}

void scan_reset(struct scan *scan)
{
	mappings_free(&scan->mappings);
	scan_assume_running(scan);
	scan_make_due(scan);
}

uint64_t scan_complete_until(const struct scan *scan)
{
	return scan->complete_until;
}

const mapping_vector *scan_mappings(const struct scan *scan)
{
	return &scan->mappings;
}

struct semaphore_repairs *scan_semaphores(struct scan *scan)
{
	return &scan->semaphores;
}
