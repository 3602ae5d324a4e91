/* What `set`, `suspend` and `resume` do to a running recorder. */
#include "recorder/parts.h"

static void apply_effects(struct recorder *recorder, const struct option_effects *effects,
			  struct set_request *request)
{
	const bool is_app = request->origin == FROM_APPLICATION;
	struct capture_state *state = capture_state(recorder->capture);

	if (effects->resets_caller) {
		state->initial_count_since = clock_now();
		__atomic_store_n(&state->initial_count, recorder->settings->initial_count,
				 __ATOMIC_SEQ_CST);
		if (is_app)
			capture_change_thread(recorder->capture, request->tid, 0, true);
	}
	if (effects->show_what)
		settings_add_what(recorder->settings, &request->shown);
	if (effects->show_help)
		buffer_add_string(&request->shown, settings_help);
}

static void set_suspension(struct recorder *recorder, const struct set_request *request,
			   bool suspended)
{
	const struct process_state own = { .suspension = suspension_at(clock_now(), suspended) };

	if (request->origin == FROM_APPLICATION)
		lifecycle_connect_runtime(follower_lifecycle(recorder->follower), request->pid,
					  &own);
	else
		recorder_suspend(recorder, suspended);
}

/*
 * `suspend` comes before the selections and `resume` after, so that neither lets a stray hit
 * through.
 */
static int switch_settings(struct recorder *recorder, struct settings **settings,
			   const struct option_effects *effects, const struct set_request *request,
			   struct error *error)
{
	struct capture_state *state = capture_state(recorder->capture);
	struct settings *old = recorder->settings;
	const uint64_t suspension = state->suspension;
	struct error unused;
	int result;

	if (effects->suspension == SUSPEND_ALL)
		set_suspension(recorder, request, true);
	recorder->settings = *settings;
	result = recorder_apply(recorder, error);
	if (result) {
		recorder->settings = old;
		if (recorder_apply(recorder, &unused))
			recorder_mark_gap(
				recorder, 0, clock_now(),
				"a failed change could not be undone, so some files are not traced from here on");
		if (effects->suspension == SUSPEND_ALL)
			state->suspension = suspension;
		return result;
	}
	if (effects->suspension == RESUME_ALL)
		set_suspension(recorder, request, false);
	*settings = old;
	return 0;
}

static int check_room(const struct recorder *recorder, const struct settings *settings,
		      struct error *error)
{
	site_vector wanted = { 0 };
	int result;

	if (recorder->catalog->sites.count <= MAX_SLOTS)
		return 0;
	vector_for_each(site, &recorder->catalog->sites) {
		if ((*site)->object->fd >= 0 && settings_plan(settings, (*site)->tracepoint))
			vector_push(&wanted, *site);
	}
	result = capture_check_room(recorder->capture, wanted.items, wanted.count, error);
	vector_free(&wanted);
	return result;
}

/*
 * Names are checked last, since the same string may both make a function's tracepoints and use
 * them.
 */
static int read_options(struct recorder *recorder, struct set_request *request,
			struct settings *settings, struct option_effects *effects,
			struct error *error)
{
	const struct option_request options = { request->text, request->origin,
						recorder->options.allows_unsafe };
	const uint64_t since = settings->serial;
	int result = settings_apply(settings, &options, effects, error);

	if (!result)
		recorder_watch_code(recorder, settings);
	if (!result && settings_name_function(settings, since))
		result = recorder_find_functions(recorder, settings, &effects->warnings, error);
	if (!result)
		result = settings_check(settings, since, recorder->catalog, &effects->warnings,
					error);
	request->is_misspelt = result != 0;
	return result;
}

int recorder_set(struct recorder *recorder, struct set_request *request, struct error *error)
{
	struct settings *settings = settings_copy(recorder->settings);
	struct option_effects effects = { 0 };
	int result;

	/* So that a name in a library that has just been loaded is known. */
	follower_tick(recorder->follower);
	result = read_options(recorder, request, settings, &effects, error);
	if (!result)
		result = check_room(recorder, settings, error);
	if (!result)
		result = switch_settings(recorder, &settings, &effects, request, error);
	if (!result)
		apply_effects(recorder, &effects, request);
	request->warnings = effects.warnings;
	settings_free(settings);
	return result;
}

void recorder_when_settled(struct recorder *recorder, void (*done)(void *context), void *context)
{
	capture_when_settled(recorder->capture, done, context);
}

void recorder_suspend(struct recorder *recorder, bool suspended)
{
	__atomic_store_n(&capture_state(recorder->capture)->suspension,
			 suspension_at(clock_now(), suspended), __ATOMIC_SEQ_CST);
	if (suspended)
		recorder_begin_generation(recorder, 0);
}

int recorder_suspend_thread(struct recorder *recorder, pid_t tid, bool suspended,
			    struct error *error)
{
	if (!follower_covers(recorder->follower, (pid_t)process_status_field(tid, "Tgid")))
		return error_set(
			error, -ESRCH,
			"%d is not a thread of a traced process; `ps -L -p PID` lists them", tid);
	if (capture_change_thread(recorder->capture, tid, suspended ? -1 : 1, false))
		return error_set(
			error, -E2BIG,
			"%d threads are already suspended or resumed singly; suspend them all instead",
			MAX_SLOTS);
	if (suspended)
		recorder_begin_generation(recorder, tid);
	return 0;
}
