/* The trigger actions that the kernel leaves to us: snaps, and any action for a span that hangs. */
#include "recorder/parts.h"

static void snap_for(struct recorder *recorder, const struct trigger *trigger,
		     const struct trigger_firing *firing)
{
	struct buffer reason = { 0 };

	buffer_printf(&reason, "trigger %s", trigger->text);
	if (firing->site && firing->duration) {
		const struct tracepoint *entry = firing->site->tracepoint;

		buffer_printf(&reason, ": %s.%s %s ", entry->component, entry->spans.items[0],
			      firing->still_open ? "was still open after" : "took");
		clock_add_duration(&reason, firing->duration);
	} else if (firing->site) {
		buffer_printf(&reason, ": %s was hit", firing->site->tracepoint->full_name);
	}
	if (firing->site)
		buffer_printf(&reason, " on thread %u", firing->tid);
	recorder_snap_automatically(recorder, buffer_string(&reason), firing->count, 0);
	buffer_free(&reason);
}

static void act_for_stuck_thread(const struct recorder *recorder, enum trigger_action action,
				 pid_t pid, pid_t tid)
{
	const struct process_state own = { .suspension = suspension_at(clock_now(),
								       action == ACTION_SUSPEND) };

	if (action == ACTION_SUSPEND || action == ACTION_RESUME)
		lifecycle_connect_runtime(follower_lifecycle(recorder->follower), pid, &own);
	else if (action == ACTION_SUSPEND_THIS || action == ACTION_RESUME_THIS)
		capture_change_thread(recorder->capture, tid, action == ACTION_RESUME_THIS ? 1 : -1,
				      false);
	else
		tgkill(pid, tid, action == ACTION_ABORT ? SIGABRT : SIGSEGV);
}

void recorder_handle_firing(void *context, const struct trigger_firing *firing)
{
	struct recorder *recorder = context;
	const struct trigger *trigger = &recorder->settings->triggers[firing->slot];

	if (trigger->action == ACTION_SNAP)
		snap_for(recorder, trigger, firing);
	else if (firing->still_open && trigger->serial && trigger->slower_than)
		act_for_stuck_thread(recorder, trigger->action, (pid_t)firing->pid,
				     (pid_t)firing->tid);
}
