#include "follow/ptrace_stops.h"

/* Relocating a library takes a few system calls, each of which stops twice. */
#define MAX_STEPS 2000
/* Stepping ends when a stop has less than this left before its deadline. */
#define STEP_MARGIN SECOND

void ptrace_stops_init(struct ptrace_stops *stops, const struct follower_options *options,
		       struct lifecycle *lifecycle, struct process_table *processes)
{
	*stops = (struct ptrace_stops){ options, lifecycle, processes, .ptracer.channel = -1 };
}

int ptrace_stops_start(struct ptrace_stops *stops, void (*on_stop)(void *context), void *context,
		       struct error *error)
{
	const struct follower_options *options = stops->options;
	const pid_t pid = options->scope.command->pid;
	const struct ptracer_options ptracing = { pid, options->scope.follows,
						  stops->lifecycle->has_mmap_events,
						  lifecycle_stop_requests(stops->lifecycle) };
	int result = ptracer_start(&stops->ptracer, &ptracing, error);

	if (result)
		return result;
	stops->hooks = attach_set_new(options->loop, options->features,
				      stops->lifecycle->hold_program, false);
	stops->watch = (struct watch){ stops->ptracer.channel, on_stop, context };
	lifecycle_set_ptracer(stops->lifecycle, stops->ptracer.pid);
	result = loop_add(options->loop, &stops->watch, EPOLLIN);
	if (!result)
		result = lifecycle_add(stops->lifecycle, pid);
	if (result)
		return features_explain(result, "watch the command", error);
	/* Until its exec, it is only a copy of the tracer. */
	process_table_add(stops->processes, pid, clock_now())->tracee.is_starting = true;
	command_release(options->scope.command);
	return 0;
}

void ptrace_stops_end(struct ptrace_stops *stops)
{
	if (!stops->ptracer.pid)
		return;
	/* The hooks take a while to close, and must send no SIGURG once the ptracer is gone. */
	lifecycle_set_ptracer(stops->lifecycle, 0);
	if (stops->hooks)
		attach_set_remove_all(stops->hooks);
	loop_remove(stops->options->loop, &stops->watch);
	ptracer_end(&stops->ptracer);
	process_table_for_each(process, stops->processes) {
		process->tracee.is_starting = false;
		tracee_forget_hook(&process->tracee);
	}
}

void ptrace_stops_free(struct ptrace_stops *stops)
{
	attach_set_free(stops->hooks);
}

void ptrace_stops_hook_unheld(struct ptrace_stops *stops, struct tracee *tracee, bool is_forked)
{
	if (!stops->ptracer.pid)
		return;
	tracee_hook_loader(tracee, stops->hooks, process_live_thread(tracee->pid));
	if (is_forked && !tracee->has_leak_checker)
		tracee_hook_all(tracee, stops->hooks, stops->options->scope.follows);
}

void ptrace_stops_unhook(struct ptrace_stops *stops, pid_t pid)
{
	if (stops->hooks)
		tracee_remove_hooks(pid, stops->hooks);
}

/* For a thread that went on at `time`, before its process was scanned. */
static void mark_missed(struct ptrace_stops *stops, pid_t pid, uint64_t since, uint64_t time)
{
	if (time <= stops->last_gap)
		return;
	stops->last_gap = clock_now();
	follower_emit(stops->options, gap, pid, since,
		      "the command could not be held while it loaded a file");
}

void ptrace_stops_handle_missed(struct ptrace_stops *stops, struct followed_process *process,
				uint64_t time)
{
	const uint64_t complete_until = scan_complete_until(process->scan);

	scan_run_or_warn(process->scan, SCAN_LATER);
	mark_missed(stops, process->pid, complete_until < time ? complete_until : time, time);
}

/* The first scan of a new program. Returns whether to resume the thread. */
static bool finish_starting(struct ptrace_stops *stops, struct followed_process *process,
			    const struct ptrace_stop *stop)
{
	struct error error;
	const int result = scan_run(process->scan, SCAN_FIRST, &error);

	process->tracee.is_starting = false;
	scan_mark_program_done(process->scan);
	process->tracee.has_leak_checker = process_has_leak_checker(stop->tid);
	if (!stops->has_sent_ready) {
		stops->has_sent_ready = true;
		return follower_emit(stops->options, ready, result ? &error : NULL);
	}
	if (result)
		follower_emit(stops->options, warn, error.text);
	return true;
}

/* Returns whether to resume the thread. */
static bool scan_stopped(struct ptrace_stops *stops, struct followed_process *process,
			 const struct ptrace_stop *stop)
{
	struct tracee *tracee = &process->tracee;

	if (stop->reason == STOP_AT_SYSCALL)
		return true;
	tracee->steps = 0;
	if (stop->reason == STOP_AT_EXEC || !tracee_has_hook(tracee))
		tracee_hook_loader(tracee, stops->hooks, stop->tid);
	if (stop->reason == STOP_AT_FORK)
		return true;
	/* With a hook, a new program is scanned once its loader has protected the RELRO pages. */
	if (tracee_has_hook(tracee) && clock_now() < stop->deadline) {
		if (stop->reason == STOP_AT_EXEC)
			return true;
		if (tracee->is_starting && !loader_is_consistent(&tracee->loader, stop->tid)) {
			tracee->seen_loading_at = clock_now();
			return true;
		}
	}
	if (tracee->is_starting)
		return finish_starting(stops, process, stop);
	scan_run_or_warn(process->scan, SCAN_LATER);
	return true;
}

/*
 * In dlopen, the loader calls its hook before it protects the RELRO pages, which a repair has to
 * wait for. So the repair is tried again at each system call, which is still before any constructor
 * runs. Returns whether another try is needed.
 */
static bool repair_semaphores(struct followed_process *process, const struct ptrace_stop *stop)
{
	struct semaphore_repairs *repairs = scan_semaphores(process->scan);
	bool may_step;

	if (!repairs->pending.count || !loader_is_consistent(&process->tracee.loader, stop->tid))
		return false;
	may_step =
		++process->tracee.steps < MAX_STEPS && clock_now() + STEP_MARGIN < stop->deadline;
	semaphores_repair(repairs, may_step ? REPAIR_STOPPED : REPAIR_LAST_TRY);
	return repairs->pending.count;
}

static void handle_thread(struct ptrace_stops *stops, struct ptrace_stop *stop)
{
	const struct stall_check lookup = stalls_begin(0);
	struct followed_process *process = process_table_find(
		stops->processes, (pid_t)process_status_field(stop->tid, "Tgid"));
	const uint64_t since = process ? scan_complete_until(process->scan) : stop->deadline;
	/* A lookup that has timed out finds no process. */
	const struct stall_check check = process ? stalls_begin(since) : lookup;
	const bool resumes = !process || scan_stopped(stops, process, stop);

	if (process && resumes) {
		stop->steps = repair_semaphores(process, stop);
		stop->detaches = process->tracee.has_leak_checker || process->tracee.has_all_hooks;
	}
	if (clock_now() > stop->deadline)
		mark_missed(stops, process ? process->pid : 0, since, stop->deadline);
	if (resumes)
		ptracer_resume(&stops->ptracer, stop);
	stalls_check(stops->options, process ? &process->stall : NULL, check);
}

static void prepare_release(struct ptrace_stops *stops)
{
	process_table_for_each(process, stops->processes) {
		struct tracee *tracee = &process->tracee;

		if (tracee->has_all_hooks || tracee->has_leak_checker || process->stall.since)
			continue;
		if (!tracee->is_starting)
			tracee_hook_all(tracee, stops->hooks, stops->options->scope.follows);
		/*
		 * This delays the release: the process is starting, or may be in a call that had no
		 * hook.
		 */
		stops->lifecycle->shared->last_process_call = clock_now();
	}
}

void ptrace_stops_handle(struct ptrace_stops *stops, struct ptrace_stop *stop)
{
	if (stop->reason != STOP_TO_RELEASE) {
		handle_thread(stops, stop);
		return;
	}
	prepare_release(stops);
	ptracer_resume(&stops->ptracer, stop);
}
