/* Owns the follower's parts, and hands them the kernel's reports of forks, execs and exits. */
#include "follow/follower.h"

#include "follow/discovery.h"
#include "follow/dispatch.h"
#include "follow/moved_code.h"
#include "follow/polling.h"
#include "follow/ptrace_stops.h"

/* Each part uses only those before it, apart from `processes` reading the ptracer's pid. */
struct follower {
	struct follower_options options;
	struct lifecycle lifecycle;
	struct followed_objects objects;
	struct mmap_events mmap_events;
	struct scanner scanner;
	struct process_table processes;
	struct discovery discovery;
	struct ptrace_stops stops;
	struct polling polling; /* without BPF, in the place of `lifecycle` and `stops` */

	struct watch changes;
	uint64_t missed_changes;
	pid_t pid_filter;
	bool is_running;
};

static void end_process(void *context, struct followed_process *process, int status)
{
	struct follower *follower = context;

	scan_leave_program(process->scan, UINT64_MAX);
	moved_code_explain_death(&follower->options, process->pid, status);
	dispatch_explain_death(&follower->options, process->pid, status);
	follower_emit(&follower->options, ended, process->pid, status);
	ptrace_stops_unhook(&follower->stops, process->pid);
	process_table_remove(&follower->processes, process);
}

/* A pid filter is tied to the first thread, and silently matches nothing once that is gone. */
static void drop_pid_filter(struct follower *follower, const struct process_change *change,
			    bool has_missed)
{
	if (!follower->pid_filter)
		return;
	follower->pid_filter = 0;
	file_set_remove_filter(&follower->objects.files);
	if (objects_attach_all(&follower->objects) && has_missed)
		follower_emit(&follower->options, gap, (pid_t)change->pid, change->time,
			      "the process's first thread ended");
}

/* `parent` is 0 after an exec. */
static void report_started(const struct follower *follower, const struct followed_process *process,
			   pid_t parent, uint64_t time)
{
	if (follower->options.events.memory_replaced)
		follower_emit(&follower->options, memory_replaced, process->pid, parent, time);
	follower_emit(&follower->options, started, process->pid, process->command);
}

static void handle_fork(struct follower *follower, const struct process_change *change)
{
	const pid_t parent = (pid_t)change->other;
	struct followed_process *child = process_table_add_child(
		&follower->processes, (pid_t)change->pid, parent, change->time);

	if (!change->status)
		ptrace_stops_hook_unheld(&follower->stops, &child->tracee, true);
	report_started(follower, child, parent, change->time);
}

static void handle_join(struct follower *follower, const struct process_change *change)
{
	const struct followed_process *process =
		process_table_add(&follower->processes, (pid_t)change->pid, change->time);

	report_started(follower, process, 0, change->time);
	scan_run_or_warn(process->scan, SCAN_LATER);
}

static void handle_exec(struct follower *follower, const struct process_change *change)
{
	struct followed_process *process =
		process_table_add(&follower->processes, (pid_t)change->pid, change->time);
	struct tracee *tracee = &process->tracee;

	if (change->kind == CHANGE_THREAD_EXECUTED)
		drop_pid_filter(follower, change, !tracee_stops_at_exec(tracee));
	string_replace(&process->command, process_command(process->pid));
	scan_enter_program(process->scan, change->other, change->time);
	report_started(follower, process, 0, change->time);
	tracee->is_starting = tracee_stops_at_exec(tracee);
	if (!tracee->is_starting) {
		ptrace_stops_hook_unheld(&follower->stops, tracee, false);
		scan_run_or_warn(process->scan, SCAN_LATER);
	}
	/* Its libraries are about to be mapped. */
	scan_make_due(process->scan);
}

static void handle_change(struct follower *follower, const struct process_change *change)
{
	struct followed_process *process =
		process_table_find(&follower->processes, (pid_t)change->pid);

	if (change->kind == CHANGE_FORKED && !process) {
		handle_fork(follower, change);
	} else if (change->kind == CHANGE_JOINED && !process) {
		handle_join(follower, change);
	} else if (change->kind == CHANGE_EXECUTED || change->kind == CHANGE_THREAD_EXECUTED) {
		handle_exec(follower, change);
	} else if (change->kind == CHANGE_LEADER_EXITED) {
		/* A perf link, and so the hook on the loader, dies with the first thread. */
		if (process && !follower->options.features->multi_link)
			tracee_forget_hook(&process->tracee);
		drop_pid_filter(follower, change, !follower->options.features->multi_link);
	} else if (change->kind == CHANGE_NOT_HELD && process) {
		ptrace_stops_handle_missed(&follower->stops, process, change->time);
	} else if ((change->kind == CHANGE_EXITED || change->kind == CHANGE_LEFT) && process) {
		end_process(follower, process,
			    change->kind == CHANGE_LEFT ? STATUS_UNKNOWN : change->status);
	}
}

/* Reports were lost to a full ring, so the table is made to match the kernel's set. */
static void resynchronise(struct follower *follower)
{
	struct followed_process *process, *next;
	struct process_state unused;
	pid_vector pids = { 0 };

	follower_emit(&follower->options, gap, 0, clock_now() - FOLLOWER_TICK,
		      "too many processes started, or loaded files, at once");
	lifecycle_list(&follower->lifecycle, &pids);
	vector_for_each(pid, &pids)
		scan_assume_running(
			process_table_add(&follower->processes, *pid, clock_now())->scan);
	HASH_ITER(hh, follower->processes.first, process, next) {
		if (!lifecycle_get(&follower->lifecycle, process->pid, &unused))
			end_process(follower, process, STATUS_UNKNOWN);
	}
	vector_free(&pids);
}

/* Ticks, rescans and ptrace stops all begin with this. */
static void take_changes(void *context)
{
	struct follower *follower = context;
	const struct shared_state *shared = follower->lifecycle.shared;
	const uint64_t missed = shared ? shared->missed_changes : 0, start = clock_now();
	struct process_change change = { 0 };

	objects_reset_deadline(&follower->objects);
	while (follower->is_running && change.time <= start &&
	       lifecycle_next_change(&follower->lifecycle, &change)) {
		const struct stall_check check = stalls_begin(change.time);
		struct followed_process *process;

		handle_change(follower, &change);
		process = process_table_find(&follower->processes, (pid_t)change.pid);
		stalls_check(&follower->options, process ? &process->stall : NULL, check);
	}
	if (follower->is_running && missed != follower->missed_changes) {
		follower->missed_changes = missed;
		resynchronise(follower);
	}
}

static void take_ptrace_stop(void *context)
{
	struct follower *follower = context;
	struct ptrace_stop stop;
	const int result = ptracer_next(&follower->stops.ptracer, &stop);

	/* The kernel reports a fork or an exec before its stop, so this brings in the process. */
	take_changes(follower);
	if (follower->is_running && result < 0)
		ptrace_stops_end(&follower->stops);
	else if (follower->is_running && result > 0)
		ptrace_stops_handle(&follower->stops, &stop);
}

int follower_new(const struct follower_options *options, struct follower **made,
		 struct error *error)
{
	const struct follower_scope *scope = &options->scope;
	const struct lifecycle_needs needs = {
		.has_many_processes = scope->follows || !(scope->pid || scope->command),
		.uses_ptrace = !scope->pid && !follower_scope_is_open_ended(scope),
		options->keeps_exiting,
		follower_scope_has_cgroup(scope)
	};
	struct follower *follower = memory_zeroed(1, sizeof(*follower));
	int result;

	follower->options = *options;
	objects_init(&follower->objects, &follower->options);
	if (needs.has_many_processes)
		file_set_remove_filter(&follower->objects.files);
	follower->mmap_events = (struct mmap_events){ &follower->lifecycle, &follower->objects };
	follower->scanner = (struct scanner){ &follower->options, &follower->objects,
					      &follower->mmap_events, &follower->lifecycle };
	follower->processes =
		(struct process_table){ &follower->scanner, &follower->stops.ptracer };
	discovery_init(&follower->discovery, &follower->options, &follower->lifecycle,
		       &follower->objects, &follower->processes);
	ptrace_stops_init(&follower->stops, &follower->options, &follower->lifecycle,
			  &follower->processes);
	result = lifecycle_open(&follower->lifecycle, options->features, needs, error);
	if (result) {
		follower_free(follower);
		return result;
	}
	if (options->features->has_bpf)
		follower->lifecycle.shared->follows = scope->follows;
	follower->polling =
		(struct polling){ &follower->options, &follower->processes, end_process, follower };
	follower->changes =
		(struct watch){ follower->lifecycle.changes.fd, take_changes, follower };
	*made = follower;
	return 0;
}

static int start_on_running(struct follower *follower, struct error *error)
{
	const int result = discovery_find(&follower->discovery, &follower->pid_filter, error);

	/* As when its first thread has ended already. */
	if (!follower->pid_filter)
		file_set_remove_filter(&follower->objects.files);
	return result ? result : discovery_report(&follower->discovery, error);
}

static int start_without_bpf(struct follower *follower, struct error *error)
{
	const int result = polling_start(&follower->polling, error);

	follower->is_running = !result;
	follower->discovery.has_reported = follower->options.scope.command;
	return result || follower->options.scope.command ? result
							 : start_on_running(follower, error);
}

int follower_start(struct follower *follower, struct error *error)
{
	const struct follower_scope *scope = &follower->options.scope;
	int result;

	if (!follower->options.features->has_bpf)
		return start_without_bpf(follower, error);
	result = loop_add(follower->options.loop, &follower->changes, EPOLLIN);
	if (result)
		return error_set(error, result,
				 "cannot wait for events: %s; raise the limit with ulimit -n",
				 strerror(-result));
	follower->is_running = true;
	if (!scope->command)
		return start_on_running(follower, error);
	follower->pid_filter = scope->follows ? 0 : scope->command->pid;
	return ptrace_stops_start(&follower->stops, take_ptrace_stop, follower, error);
}

void follower_stop(struct follower *follower)
{
	if (follower->is_running) {
		process_table_for_each(process, &follower->processes)
			scan_finish(process->scan);
		discovery_finish(&follower->discovery);
	}
	follower->is_running = false;
	if (follower->options.features->has_bpf)
		loop_remove(follower->options.loop, &follower->changes);
	polling_stop(&follower->polling);
	ptrace_stops_end(&follower->stops);
}

void follower_free(struct follower *follower)
{
	if (!follower)
		return;
	follower_stop(follower);
	ptrace_stops_free(&follower->stops);
	process_table_free(&follower->processes);
	objects_free(&follower->objects);
	mmap_events_free(&follower->mmap_events);
	discovery_free(&follower->discovery);
	lifecycle_close(&follower->lifecycle);
	free(follower);
}

static bool is_mapped_anywhere(void *context, uint64_t inode)
{
	const struct process_table *processes = context;

	process_table_for_each(process, processes) {
		if (mappings_have_inode(scan_mappings(process->scan), inode))
			return true;
	}
	return false;
}

static void poll_processes(struct follower *follower)
{
	/* Under `run` too, as a program may have lost both means of announcing itself. */
	if (follower->options.scope.follows && !follower->polling.ready_at)
		discovery_request_search(&follower->discovery, clock_now() + SECOND);
	polling_tick(&follower->polling);
}

void follower_expect_children(struct follower *follower)
{
	discovery_request_search(&follower->discovery, clock_now());
}

/* This may be called after follower_stop, and must then attach nothing. */
void follower_tick(struct follower *follower)
{
	take_changes(follower);
	mmap_events_read(&follower->mmap_events);
	if (follower->is_running)
		discovery_check_exe(&follower->discovery);
	if (follower->is_running)
		discovery_check_cgroup(&follower->discovery);
	if (follower->is_running)
		discovery_retry(&follower->discovery);
	if (follower->is_running && !follower->options.features->has_bpf)
		poll_processes(follower);
	while (follower->is_running && objects_retire_changed(&follower->objects)) {
		process_table_for_each(process, &follower->processes)
			scan_reset(process->scan);
	}
	process_table_for_each(process, &follower->processes) {
		if (follower->is_running)
			scan_poll(process->scan);
	}
	objects_retire_unused(&follower->objects, follower->stops.ptracer.pid != 0,
			      is_mapped_anywhere, &follower->processes);
}

void follower_rescan(struct follower *follower, pid_t pid)
{
	struct followed_process *process;

	take_changes(follower);
	process = process_table_find(&follower->processes, pid);
	if (process && follower->is_running) {
		const struct stall_check check = stalls_begin(scan_complete_until(process->scan));

		scan_run_or_warn(process->scan, SCAN_LATER);
		stalls_check(&follower->options, &process->stall, check);
	}
}

struct file_set *follower_files(struct follower *follower)
{
	return &follower->objects.files;
}

int follower_load_file(struct follower *follower, int fd, const char *path,
		       const struct object **object, struct error *error)
{
	return file_set_load(&follower->objects.files, fd, path, NULL, object, error);
}

pid_t follower_pid_filter(const struct follower *follower)
{
	return follower->pid_filter;
}

const struct lifecycle *follower_lifecycle(const struct follower *follower)
{
	return &follower->lifecycle;
}

void follower_each_process(const struct follower *follower,
			   void (*visit)(void *context, pid_t pid, const char *command),
			   void *context)
{
	process_table_for_each(process, &follower->processes)
		visit(context, process->pid, process->command);
}

bool follower_covers(const struct follower *follower, pid_t pid)
{
	return process_table_find(&follower->processes, pid) != NULL;
}

bool follower_is_done(const struct follower *follower)
{
	return !follower->processes.first &&
	       !follower_scope_is_open_ended(&follower->options.scope);
}

pid_t follower_find_unfollowed_child(const struct follower *follower)
{
	return discovery_find_unfollowed_child(&follower->discovery);
}
