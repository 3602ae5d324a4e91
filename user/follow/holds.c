/* Under `run`: attaches to each file while the command is held, so that no hit is missed. */
#include "follow/followed.h"
#include "os/file.h"

/* Relocating a library takes a few system calls, each of which stops twice. */
#define MAX_STEPS 2000

/* The hook always has a pid filter, as every other process on the host runs the same loader. */
static void hook_loader(struct follower *follower, struct followed_process *process, pid_t thread)
{
	struct attach_request request = { .key = process->pid,
					  .path = "the dynamic loader",
					  .pid = process->pid };
	struct error error;

	attach_set_remove(follower->hooks, request.key);
	file_close(&process->loader.fd);
	loader_find(&process->loader, thread);
	if (process->loader.fd < 0)
		return;
	request.fd = process->loader.fd;
	vector_push(&request.points, (struct probe_point){ process->loader.hook_offset });
	if (attach_set_update(follower->hooks, &request, &error) < 0)
		file_close(&process->loader.fd);
	process->hooked_at = clock_now();
	vector_free(&request.points);
}

void holds_hook_late(struct follower *follower, struct followed_process *process)
{
	process->is_let_go = true;
	if (follower->holder.pid)
		hook_loader(follower, process, process_live_thread(process->pid));
}

static void mark_missed(struct follower *follower, pid_t pid, uint64_t since, uint64_t time)
{
	if (time <= follower->last_hold_gap)
		return;
	follower->last_hold_gap = clock_now();
	emit(follower, gap, pid, since, "the command could not be held while it loaded a file");
}

void holds_take_missed(struct follower *follower, struct followed_process *process, uint64_t time)
{
	const uint64_t since = process->known_until < time ? process->known_until : time;

	followed_scan_and_warn(follower, process, LOOK_LATER);
	mark_missed(follower, process->pid, since, time);
}

/* Returns whether to release the thread. */
static bool finish_starting(struct follower *follower, struct followed_process *process,
			    const struct hold *hold)
{
	struct error error;
	const int result = followed_scan(follower, process, LOOK_FIRST, &error);

	process->is_starting = false;
	followed_mark_examined(follower, process);
	process->is_let_go = process_has_leak_checker(hold->tid);
	if (!follower->has_been_ready) {
		follower->has_been_ready = true;
		return emit(follower, ready, result ? &error : NULL);
	}
	if (result)
		follower_warn(follower, &error);
	return true;
}

static bool examine_held(struct follower *follower, struct followed_process *process,
			 const struct hold *hold)
{
	if (hold->reason == HOLD_STEPPED)
		return true;
	process->steps = 0;
	if (hold->reason == HOLD_EXECUTED ||
	    (hold->reason == HOLD_FORKED && process->loader.fd < 0))
		hook_loader(follower, process, hold->tid);
	if (hold->reason == HOLD_FORKED)
		return true;
	/*
	 * With a hook, the scan waits until the loader is done, and so has protected its RELRO
	 * pages.
	 */
	if (followed_has_hook(process) && clock_now() < hold->deadline) {
		if (hold->reason == HOLD_EXECUTED)
			return true;
		if (process->is_starting && !loader_is_consistent(&process->loader, hold->tid)) {
			process->seen_loading_at = clock_now();
			return true;
		}
	}
	if (process->is_starting)
		return finish_starting(follower, process, hold);
	followed_scan_and_warn(follower, process, LOOK_LATER);
	return true;
}

/*
 * A loader calls its hook before it relocates, and so before it protects RELRO pages. Semaphores
 * that wait for that are tried again at each system call, which is still before any constructor.
 */
static bool must_step(struct follower *follower, struct followed_process *process,
		      const struct hold *hold)
{
	if (!process->doubted.count || !loader_is_consistent(&process->loader, hold->tid))
		return false;
	semaphores_settle(follower, process,
			  ++process->steps < MAX_STEPS && clock_now() + SECOND < hold->deadline
				  ? PATIENCE_HELD
				  : PATIENCE_OVER);
	return process->doubted.count;
}

/* Returns whether to release the thread. */
static bool handle_hold(struct follower *follower, struct followed_process *process,
			struct hold *hold)
{
	const uint64_t since = process ? process->known_until : hold->deadline;
	const bool releases = !process || examine_held(follower, process, hold);

	if (process && releases) {
		hold->steps = must_step(follower, process, hold);
		hold->lets_go = process->is_let_go;
	}
	if (clock_now() > hold->deadline)
		mark_missed(follower, process ? process->pid : 0, since, hold->deadline);
	return releases;
}

static void take_holds(void *context)
{
	struct follower *follower = context;
	struct hold hold;
	const int result = holder_next(&follower->holder, &hold);
	struct followed_process *process;
	struct look_start start;

	/* The kernel reports a fork or an exec before the holder can. */
	follower_take_changes(follower);
	if (!follower->is_running)
		return;
	if (result < 0)
		holds_stop(follower);
	if (result <= 0)
		return;
	start = stalls_begin(NULL);
	process = followed_find(follower, (pid_t)process_status_field(hold.tid, "Tgid"));
	start.known_until = stalls_begin(process).known_until;
	if (handle_hold(follower, process, &hold))
		holder_release(&follower->holder, &hold);
	stalls_check(follower, process, start);
}

int holds_start(struct follower *follower, struct error *error)
{
	const struct follower_options *options = &follower->options;
	const pid_t pid = options->scope.command->pid;
	const struct holder_options holding = { pid, options->scope.follows,
						lifecycle_hold_requests(&follower->lifecycle) };
	int result = holder_start(&follower->holder, &holding, error);

	if (result)
		return result;
	follower->hooks = attach_set_new(options->loop, options->features,
					 follower->lifecycle.hold_program, false);
	follower->holds = (struct watch){ follower->holder.channel, take_holds, follower };
	follower->lifecycle.shared->holder = follower->holder.pid;
	follower->pid_filter = options->scope.follows ? 0 : pid;
	result = loop_add(options->loop, &follower->holds, EPOLLIN);
	if (!result)
		result = lifecycle_add(&follower->lifecycle, pid);
	if (result)
		return features_explain(result, "watch the command", error);
	/* Until its exec, it is only a copy of the tracer. */
	followed_add(follower, pid, clock_now())->is_starting = true;
	command_release(options->scope.command);
	return 0;
}

void holds_stop(struct follower *follower)
{
	if (!follower->holder.pid)
		return;
	/*
	 * The links take a while to close, and a signal sent meanwhile would have nobody to swallow
	 * it.
	 */
	follower->lifecycle.shared->holder = 0;
	if (follower->hooks)
		attach_set_remove_all(follower->hooks);
	loop_remove(follower->options.loop, &follower->holds);
	holder_stop(&follower->holder);
	for (struct followed_process *process = follower->processes; process;
	     process = process->hh.next) {
		process->is_starting = false;
		file_close(&process->loader.fd);
	}
}
