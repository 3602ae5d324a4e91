#include "recorder/changes.h"

#include <tracenote/lane_wire.h>

#include "options/check.h"

static void apply_effects(const struct changes *changes, const struct option_effects *effects,
			  struct set_request *request)
{
	const struct settings *settings = selection_settings(changes->selection);
	struct capture_state *state = capture_state(changes->capture);

	if (effects->resets_caller) {
		state->initial_count_since = clock_now();
		__atomic_store_n(&state->initial_count, settings->initial_count, __ATOMIC_SEQ_CST);
		if (request->origin == FROM_APPLICATION)
			capture_change_thread(changes->capture, request->tid, 0, true);
	}
	if (effects->show_what)
		settings_add_what(settings, &request->shown);
	if (effects->show_help)
		buffer_add_string(&request->shown, settings_help);
}

/* The program suspends only its own process, and a user every process. */
static void set_suspension(const struct changes *changes, const struct set_request *request,
			   bool suspended)
{
	const struct process_state own = { .suspension = suspension_at(clock_now(), suspended) };

	if (request->origin != FROM_APPLICATION) {
		changes_suspend(changes, suspended);
		return;
	}
	lanes_keep_in_kernel(changes->lanes);
	lifecycle_connect_runtime(follower_lifecycle(changes->follower), request->pid, &own);
}

/*
 * Leaves in `*settings` whichever settings are not in force. `suspend` is applied before the new
 * selection and `resume` after it, so that no hit is recorded in between.
 */
static int switch_settings(const struct changes *changes, struct settings **settings,
			   const struct option_effects *effects, const struct set_request *request,
			   struct error *error)
{
	struct capture_state *state = capture_state(changes->capture);
	const uint64_t suspension = state->suspension;
	struct error unused;
	int result;

	if (effects->suspension == SUSPEND_ALL)
		set_suspension(changes, request, true);
	selection_swap_settings(changes->selection, settings);
	result = probes_apply(changes->probes, error);
	if (result) {
		selection_swap_settings(changes->selection, settings);
		if (probes_apply(changes->probes, &unused))
			router_mark_gap(
				changes->router, 0, clock_now(),
				"a failed change could not be undone, so some files are not traced from here on");
		if (effects->suspension == SUSPEND_ALL)
			state->suspension = suspension;
		lanes_apply(changes->lanes, &unused);
		return result;
	}
	if (effects->suspension == RESUME_ALL)
		set_suspension(changes, request, false);
	return 0;
}

/*
 * Names are checked last, since the same string may both make a function's tracepoints and use
 * them.
 */
static int read_options(const struct changes *changes, struct set_request *request,
			struct settings *settings, struct option_effects *effects,
			struct error *error)
{
	const struct option_request options = { request->text, request->origin,
						changes->allows_unsafe };
	const uint64_t since = settings->serial;
	int result = settings_apply(settings, &options, effects, error);

	if (!result && settings_name_function(settings, since)) {
		result = code_watch_search_all(changes->code, settings, &effects->warnings, error);
		probes_plan_new_sites(changes->probes);
	}
	if (!result)
		result = settings_check(settings, since, changes->catalog, &effects->warnings,
					error);
	request->is_usage_error = result != 0;
	return result;
}

int changes_set(const struct changes *changes, struct set_request *request, struct error *error)
{
	struct settings *settings = settings_copy(selection_settings(changes->selection));
	struct option_effects effects = { 0 };
	int result;

	/* So that a name in a library that has just been loaded is known. */
	follower_tick(changes->follower);
	result = read_options(changes, request, settings, &effects, error);
	if (!result)
		result = probes_check(changes->probes, settings, error);
	if (!result)
		result = switch_settings(changes, &settings, &effects, request, error);
	if (!result)
		apply_effects(changes, &effects, request);
	request->warnings = effects.warnings;
	settings_free(settings);
	return result;
}

void changes_when_settled(const struct changes *changes, void (*done)(void *context), void *context)
{
	capture_when_settled(changes->capture, done, context);
}

void changes_suspend(const struct changes *changes, bool suspended)
{
	struct error unused;

	__atomic_store_n(&capture_state(changes->capture)->suspension,
			 suspension_at(clock_now(), suspended), __ATOMIC_SEQ_CST);
	lanes_apply(changes->lanes, &unused);
	if (suspended)
		router_break_spans(changes->router, 0);
}

int changes_suspend_thread(const struct changes *changes, pid_t tid, bool suspended,
			   struct error *error)
{
	const pid_t pid = (pid_t)process_status_field(tid, "Tgid");

	if (!follower_covers(changes->follower, pid))
		return error_set(
			error, -ESRCH,
			"%d is not a thread of a traced process; `ps -L -p PID` lists them", tid);
	if (capture_change_thread(changes->capture, tid, suspended ? -1 : 1, false))
		return error_set(
			error, -E2BIG,
			"%d threads are already suspended or resumed singly; suspend them all instead",
			MAX_SLOTS);
	if (!lanes_change_thread(changes->lanes, pid, tid, suspended ? -1 : 1))
		return error_set(
			error, -E2BIG,
			"without BPF, a process needs a lane, and at most %d of its threads can be suspended singly; suspend them all instead",
			LANE_MAX_THREAD_COUNTS);
	if (suspended)
		router_break_spans(changes->router, tid);
	return 0;
}
