/* Notices the files that followed processes map, and those that go stale. */
#include "base/file.h"
#include "capture/followed.h"

/* A full scan may take this share of the time. In between, only the total size is compared. */
#define SCAN_COST_FACTOR 200

static uint32_t *examined_slot(struct follower *follower, uint32_t program)
{
	return &follower->examined_programs[program % ARRAY_SIZE(follower->examined_programs)];
}

void followed_mark_examined(struct follower *follower, struct followed_process *process)
{
	process->unexamined_since = 0;
	*examined_slot(follower, process->program) = process->program;
}

void followed_leave_program(struct follower *follower, struct followed_process *process)
{
	if (process->unexamined_since)
		emit(follower, gap, process->pid, process->unexamined_since,
		     "a new program ended before it could be examined");
	process->unexamined_since = 0;
	mappings_free(&process->mappings);
	follower->has_lost_mappings = true;
}

void followed_enter_program(struct follower *follower, struct followed_process *process,
			    const struct process_change *change)
{
	followed_leave_program(follower, process);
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

int followed_scan(struct follower *follower, struct followed_process *process, uint64_t held_until,
		  struct error *error)
{
	const uint64_t start = clock_now(), since = process->known_until,
		       cpu_time = process_cpu_time(process->pid);
	const pid_t thread = process_live_thread(process->pid);
	mapped_vector found = { 0 };
	bool is_loaded;
	int result;

	if (!thread)
		return 0;
	is_loaded = has_finished_loading(process, thread);
	process->library_size = process_status_field(thread, "VmLib");
	result = file_set_scan(&follower->files, thread, &process->mappings, &found, error);
	if (is_loaded && process->mappings.count)
		followed_mark_examined(follower, process);
	process->known_until = start;
	process->cpu_time = cpu_time;
	process->next_full_scan =
		start + (found.count ? 0 : (clock_now() - start) * SCAN_COST_FACTOR);
	if (found.count && emit(follower, mapped, process->pid, &found) && clock_now() > held_until)
		emit(follower, gap, process->pid, since, "a file with probes was mapped");
	vector_free(&found);
	return result;
}

void followed_scan_and_warn(struct follower *follower, struct followed_process *process,
			    uint64_t held_until)
{
	struct error error;

	if (followed_scan(follower, process, held_until, &error)) {
		follower_warn(follower, &error);
		emit(follower, gap, process->pid, clock_now(),
		     "a file could not be read, and is not traced");
	}
}

/* Most processes are asleep at any tick, and cost one system call each. */
static void poll_process(struct follower *follower, struct followed_process *process)
{
	const uint64_t now = clock_now();

	if (process->is_starting)
		return;
	if (!process->unexamined_since && process_cpu_time(process->pid) == process->cpu_time) {
		/* CPU time is added up at scheduler ticks, so it can lag a little. */
		if (process->known_until < now - FOLLOWER_TICK)
			process->known_until = now - FOLLOWER_TICK;
	} else if (now >= process->next_full_scan ||
		   process_status_field(process->pid, "VmLib") != process->library_size) {
		/* With a hook, a file seen here is still loading, and is held before it runs. */
		followed_scan_and_warn(follower, process,
				       follower->holder.pid && process->loader.fd >= 0 ? UINT64_MAX
										       : 0);
	}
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

static void retire(struct follower *follower, const struct object *object)
{
	emit(follower, retired, object);
	file_close(&follower->options.catalog->objects.items[object->index]->fd);
}

/* Such as the memfd of each worker that has called tn_register, and gone. */
static void retire_unused_objects(struct follower *follower)
{
	for (const struct object *object;
	     follower->has_lost_mappings &&
	     (object = file_set_take_unused(&follower->files, is_mapped, follower));)
		retire(follower, object);
	follower->has_lost_mappings = false;
}

void follower_tick(struct follower *follower)
{
	follower_take_changes(follower);
	if (follower->is_running && follower->options.scope.exe)
		follower_check_exe(follower);
	for (const struct object *object;
	     follower->is_running && (object = file_set_take_changed(&follower->files));) {
		retire(follower, object);
		for (struct followed_process *process = follower->processes; process;
		     process = process->hh.next) {
			mappings_free(&process->mappings);
			process->cpu_time = process->next_full_scan = 0;
		}
	}
	for (struct followed_process *process = follower->processes;
	     follower->is_running && process; process = process->hh.next)
		poll_process(follower, process);
	retire_unused_objects(follower);
}

void follower_rescan(struct follower *follower, pid_t pid)
{
	struct followed_process *process;

	follower_take_changes(follower);
	process = followed_find(follower, pid);
	if (process && follower->is_running)
		followed_scan_and_warn(follower, process, 0);
}
