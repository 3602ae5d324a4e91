/* Notices the files that followed processes map, and those that go stale. */
#include "follow/followed.h"
#include "os/file.h"

/* A full scan may take this share of the time. In between, only the total size is compared. */
#define SCAN_COST_FACTOR 200

static const char came_and_went[] =
	"a file was mapped, and may have run before it could be examined";

static uint32_t *examined_slot(struct follower *follower, uint32_t program)
{
	return &follower->examined_programs[program % ARRAY_SIZE(follower->examined_programs)];
}

void followed_mark_examined(struct follower *follower, struct followed_process *process)
{
	process->unexamined_since = 0;
	*examined_slot(follower, process->program) = process->program;
}

/* As when a library is missing. Had its loader finished, it would be held still. */
static bool has_not_left_loader(const struct followed_process *process)
{
	return process->is_starting && process->seen_loading_at > process->unexamined_since &&
	       clock_now() < process->seen_loading_at + HOLD_TIMEOUT;
}

void followed_leave_program(struct follower *follower, struct followed_process *process,
			    uint64_t time)
{
	uint64_t missed_since;

	notices_take(follower);
	moved_code_finish(follower, process);
	stalls_finish(follower, process);
	mappings_free(&process->mappings);
	missed_since = notices_settle(follower, process, time, true);
	if (process->deferred_since)
		missed_since = process->deferred_since;
	if (process->unexamined_since && !has_not_left_loader(process))
		emit(follower, gap, process->pid, process->unexamined_since,
		     "a new program ended before it could be examined");
	else if (missed_since)
		emit(follower, gap, process->pid, missed_since, came_and_went);
	process->unexamined_since = process->deferred_since = 0;
	semaphores_abandon(follower, process);
	follower->has_lost_mappings = true;
}

void followed_enter_program(struct follower *follower, struct followed_process *process,
			    const struct process_change *change)
{
	followed_leave_program(follower, process, change->time);
	process->known_until = change->time;
	process->program = change->other;
	if (*examined_slot(follower, change->other) != change->other)
		process->unexamined_since = change->time;
}

/* A loader also looks consistent in the moment before it begins. */
static bool has_finished_loading(const struct followed_process *process, pid_t thread)
{
	struct loader loader;
	bool is_consistent;

	if (!process->unexamined_since ||
	    clock_now() < process->unexamined_since + FOLLOWER_TICK / 2)
		return false;
	loader_find(&loader, thread);
	is_consistent = loader_is_consistent(&loader, thread);
	file_close(&loader.fd);
	return is_consistent;
}

/* Returns whether that turned anything on. */
static bool attach(struct follower *follower, struct followed_process *process,
		   const mapped_vector *objects)
{
	const bool is_new = objects->count && emit(follower, mapped, process->pid, objects);

	vector_for_each(mapped, objects) {
		const uint32_t index = mapped->object->index;

		vector_reach(&follower->attached_at, index);
		if (!follower->attached_at.items[index])
			follower->attached_at.items[index] = is_new ? clock_now() : 1;
		semaphores_expect(process, mapped, process->known_until);
	}
	return is_new;
}

/*
 * Attaches to what a scan has found, but not to a file that a loader is in the middle of if that
 * would raise the wrong semaphores. Returns whether hits may have been missed.
 */
static bool take_found(struct follower *follower, struct followed_process *process, pid_t thread,
		       const mapped_vector *found, enum look look, bool *defers)
{
	const bool may_defer =
		look == LOOK_LATER && clock_now() < process->known_until + SETTLING_TIME;
	mapped_vector held = { 0 }, running = { 0 };
	bool has_missed;

	vector_for_each(mapped, found) {
		if (look == LOOK_FIRST || notices_show_hold(follower, process, mapped->object))
			vector_push(&held, *mapped);
		else if (may_defer && !semaphores_are_settled(thread, mapped))
			*defers = true;
		else
			vector_push(&running, *mapped);
	}
	has_missed = attach(follower, process, &running);
	attach(follower, process, &held);
	vector_free(&held);
	vector_free(&running);
	return has_missed;
}

static void mark_gaps(struct follower *follower, struct followed_process *process, uint64_t start,
		      enum look look, bool has_missed)
{
	const uint64_t unseen_since = notices_settle(
		follower, process, look == LOOK_FIRST ? clock_now() : start, look == LOOK_FIRST);
	const uint64_t since = unseen_since && unseen_since < process->known_until
				       ? unseen_since
				       : process->known_until;

	if (has_missed || process->deferred_since)
		emit(follower, gap, process->pid, since, "a file with probes was mapped");
	else if (unseen_since && look == LOOK_LATER)
		emit(follower, gap, process->pid, unseen_since, came_and_went);
	process->deferred_since = 0;
	process->known_until = start;
}

int followed_scan(struct follower *follower, struct followed_process *process, enum look look,
		  struct error *error)
{
	const uint64_t start = clock_now(), cpu_time = process_cpu_time(process->pid);
	const pid_t thread = process_live_thread(process->pid);
	const size_t mapping_count = process->mappings.count;
	mapped_vector found = { 0 };
	bool is_loaded, has_missed, defers;
	int result;

	if (!thread)
		return 0;
	is_loaded = has_finished_loading(process, thread);
	process->library_size = process_status_field(thread, "VmLib");
	notices_take(follower);
	/* A file that is loaded again may be where it was, and would not look new. */
	if (process->deferred_since || notices_show_doubt(follower, process))
		mappings_free(&process->mappings);
	result = file_set_scan(&follower->files, thread, &process->mappings, &found, error);
	process->has_unchecked_mappings = true;
	defers = follower->files.awaits_writer;
	if (follower->options.events.scanned)
		emit(follower, scanned, process->pid, thread, &process->mappings);
	notices_take(follower);
	follower->has_lost_mappings |= process->mappings.count < mapping_count;
	if (is_loaded && process->mappings.count)
		followed_mark_examined(follower, process);
	process->cpu_time = cpu_time;
	process->next_full_scan =
		start + (found.count ? 0 : (clock_now() - start) * SCAN_COST_FACTOR);
	has_missed = take_found(follower, process, thread, &found, look, &defers);
	if (defers)
		process->deferred_since = process->known_until;
	else
		mark_gaps(follower, process, start, look, has_missed);
	if (!followed_has_hook(process) && !process->is_starting)
		semaphores_settle(follower, process, PATIENCE_SOME);
	vector_free(&found);
	return result;
}

void followed_scan_and_warn(struct follower *follower, struct followed_process *process,
			    enum look look)
{
	struct error error;

	if (followed_scan(follower, process, look, &error)) {
		follower_warn(follower, &error);
		emit(follower, gap, process->pid, clock_now(),
		     "a file could not be read, and is not traced");
	}
}

/* With a hook they are left to the holds, unless those have come to nothing. */
static void poll_semaphores(const struct follower *follower, struct followed_process *process)
{
	const uint64_t age = clock_now() - process->doubted.items[0].since;

	if (!followed_has_hook(process))
		semaphores_settle(follower, process,
				  age < 2 * SETTLING_TIME ? PATIENCE_SOME : PATIENCE_OVER);
	else if (age > HOLD_TIMEOUT)
		semaphores_settle(follower, process, PATIENCE_OVER);
}

/* Most processes are asleep at any tick, and cost one system call each. */
static void poll_process(struct follower *follower, struct followed_process *process)
{
	const bool has_news = process->notices.count || process->deferred_since;
	const uint64_t now = clock_now();

	if (process->is_starting)
		return;
	moved_code_check(follower, process);
	if (!has_news && !process->unexamined_since &&
	    process_cpu_time(process->pid) == process->cpu_time) {
		/* CPU time is added up at scheduler ticks, so it can lag a little. */
		if (process->known_until < now - FOLLOWER_TICK)
			process->known_until = now - FOLLOWER_TICK;
	} else if (has_news || now >= process->next_full_scan ||
		   process_status_field(process->pid, "VmLib") != process->library_size) {
		followed_scan_and_warn(follower, process, LOOK_LATER);
	}
	if (process->doubted.count)
		poll_semaphores(follower, process);
}

static bool is_mapped(void *context, uint64_t inode)
{
	const struct follower *follower = context;

	for (const struct followed_process *process = follower->processes; process;
	     process = process->hh.next) {
		vector_for_each(mapping, &process->mappings) {
			if (mapping->inode == inode)
				return true;
		}
	}
	return false;
}

static void retire(struct follower *follower, struct stale_object *stale)
{
	emit(follower, retired, stale->object, stale->guard);
	file_close(&stale->guard);
	file_close(&follower->options.catalog->objects.items[stale->object->index]->fd);
}

/* Unless it is held, a library with doubled semaphores has to be attached after each load. */
static bool is_for_one_use(void *context, const struct object *object)
{
	const struct follower *follower = context;

	return object->is_library && !follower->holder.pid &&
	       semaphores_are_in_doubt(follower, object);
}

/* Such as the memfd of each worker that has called tn_register, and gone. */
static void retire_unused_objects(struct follower *follower)
{
	struct stale_object stale;

	while (follower->has_lost_mappings &&
	       file_set_take_unused(&follower->files, is_for_one_use, is_mapped, follower, &stale))
		retire(follower, &stale);
	follower->has_lost_mappings = false;
}

void follower_tick(struct follower *follower)
{
	struct stale_object stale;

	follower_take_changes(follower);
	notices_take(follower);
	if (follower->is_running && follower->options.scope.exe)
		follower_check_exe(follower);
	if (follower->is_running)
		follower_retry_enrolment(follower);
	while (follower->is_running && file_set_take_changed(&follower->files, &stale)) {
		retire(follower, &stale);
		for (struct followed_process *process = follower->processes; process;
		     process = process->hh.next) {
			mappings_free(&process->mappings);
			process->cpu_time = process->next_full_scan = 0;
		}
	}
	for (struct followed_process *process = follower->processes;
	     follower->is_running && process; process = process->hh.next) {
		const struct look_start start = stalls_begin(process);

		if (process->stalled_since && !process->is_starting)
			stalls_retry(follower, process);
		else
			poll_process(follower, process);
		stalls_check(follower, process, start);
	}
	retire_unused_objects(follower);
}

void follower_rescan(struct follower *follower, pid_t pid)
{
	struct followed_process *process;

	follower_take_changes(follower);
	process = followed_find(follower, pid);
	if (process && follower->is_running) {
		const struct look_start start = stalls_begin(process);

		followed_scan_and_warn(follower, process, LOOK_LATER);
		stalls_check(follower, process, start);
	}
}
