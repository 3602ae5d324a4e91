/* Under `run`: attaches to each file while the command is held, so that no hit is missed. */
#include <sched.h>

#include "base/file.h"
#include "capture/followed.h"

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
	vector_free(&request.points);
}

/* Returns whether to release the thread. */
static bool finish_starting(struct follower *follower, struct followed_process *process,
			    struct hold *hold)
{
	struct error error;
	const int result = followed_scan(follower, process, UINT64_MAX, &error);

	process->is_starting = false;
	followed_mark_examined(follower, process);
	hold->lets_go = process_has_leak_checker(hold->tid);
	if (hold->lets_go) {
		attach_set_remove(follower->hooks, process->pid);
		file_close(&process->loader.fd);
	}
	if (!follower->has_been_ready) {
		follower->has_been_ready = true;
		return emit(follower, ready, result ? &error : NULL);
	}
	if (result)
		follower_warn(follower, &error);
	return true;
}

static bool examine_held(struct follower *follower, struct followed_process *process,
			 struct hold *hold)
{
	if (hold->reason == HOLD_EXECUTED ||
	    (hold->reason == HOLD_FORKED && process->loader.fd < 0))
		hook_loader(follower, process, hold->tid);
	if (hold->reason == HOLD_FORKED)
		return true;
	/*
	 * With a hook, the scan waits until the loader is done, and so has protected its RELRO
	 * pages.
	 */
	if (process->loader.fd >= 0 && clock_now() < hold->deadline &&
	    (hold->reason == HOLD_EXECUTED ||
	     (process->is_starting && !loader_is_consistent(&process->loader, hold->tid))))
		return true;
	if (process->is_starting)
		return finish_starting(follower, process, hold);
	followed_scan_and_warn(follower, process, UINT64_MAX);
	return true;
}

/*
 * Returns whether to release the thread. One that has gone on may have loaded, fired and unloaded.
 */
static bool handle_hold(struct follower *follower, struct followed_process *process,
			struct hold *hold)
{
	const uint64_t since = process ? process->known_until : hold->deadline;
	const bool releases = !process || examine_held(follower, process, hold);

	if (clock_now() > hold->deadline && hold->deadline > follower->last_hold_gap) {
		follower->last_hold_gap = clock_now();
		emit(follower, gap, process ? process->pid : 0, since,
		     "the command could not be held while it loaded a file");
	}
	return releases;
}

void holds_take_spinning(struct follower *follower, struct followed_process *process,
			 const struct process_change *change)
{
	const uint64_t patience = change->other ? follower->lifecycle.shared->spin_patience : 0;
	/* The program read the clock for its own deadline a little earlier. */
	struct hold hold = { change->time + patience - patience / 8, HOLD_LOADING,
			     (pid_t)change->other };

	if (handle_hold(follower, process, &hold))
		lifecycle_take_held(follower->lifecycle.held_map, hold.tid);
}

/* With one CPU, a spinning thread may keep the tracer from running at all. */
static uint64_t choose_spin_patience(void)
{
	cpu_set_t allowed;

	return sched_getaffinity(0, sizeof(allowed), &allowed) || CPU_COUNT(&allowed) > 1 ? SECOND
											  : 0;
}

static void take_holds(void *context)
{
	struct follower *follower = context;
	struct hold hold;
	const int result = holder_next(&follower->holder, &hold);

	/* The kernel reports a fork or an exec before the holder can. */
	follower_take_changes(follower);
	if (!follower->is_running)
		return;
	if (result < 0)
		holds_stop(follower);
	if (result > 0 &&
	    handle_hold(follower,
			followed_find(follower, (pid_t)process_status_field(hold.tid, "Tgid")),
			&hold))
		holder_release(&follower->holder, &hold);
}

int holds_start(struct follower *follower, struct error *error)
{
	const struct follower_options *options = &follower->options;
	const pid_t pid = options->scope.command->pid;
	const struct holder_options holding = { pid, options->scope.follows, lifecycle_take_held,
						follower->lifecycle.held_map };
	int result = holder_start(&follower->holder, &holding, error);

	if (result)
		return result;
	follower->hooks = attach_set_new(options->loop, options->features,
					 follower->lifecycle.hold_program, false);
	follower->holds = (struct watch){ follower->holder.channel, take_holds, follower };
	follower->lifecycle.shared->spin_patience = choose_spin_patience();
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
	follower->lifecycle.shared->holds_are_over = true;
	if (follower->hooks)
		attach_set_remove_all(follower->hooks);
	loop_remove(follower->options.loop, &follower->holds);
	holder_stop(&follower->holder);
	for (struct followed_process *process = follower->processes; process;
	     process = process->hh.next)
		process->is_starting = false;
}
