/* What the recorder does as processes start, map files and end. */
#include <sys/wait.h>

#include "process/guard.h"
#include "process/remappers.h"
#include "recorder/parts.h"

static void process_started(void *context, pid_t pid, const char *command)
{
	struct recorder *recorder = context;

	runtime_dir_list_pid(&recorder->home, pid, true);
	output_add_process(&recorder->output, pid, command);
	output_add_process(&recorder->exception_output, pid, command);
	if (pid != recorder->pid)
		return;
	/* Only the first, as a process may exec for ever. */
	if (!recorder->command)
		trace_writer_add_process(recorder->definitions, pid, command);
	string_replace(&recorder->command, string_copy(command));
}

static bool objects_mapped(void *context, pid_t pid, const mapped_vector *objects)
{
	return recorder_extend(context, pid, objects);
}

static void object_retired(void *context, const struct object *object, int guard)
{
	struct recorder *recorder = context;

	recorder_retire(recorder, object);
	capture_when_closed(recorder->capture, guard_release, guard_keep(guard));
}

static bool site_is_on(void *context, const struct site *site)
{
	const struct recorder *recorder = context;

	return capture_is_on(recorder->capture, site);
}

int recorder_check_names(struct recorder *recorder, struct error *error)
{
	struct buffer warnings = { 0 };
	const int result =
		settings_check(recorder->settings, 0, recorder->catalog, &warnings, error);

	recorder->names_are_checked = true;
	if (!result)
		recorder_say_rendered(recorder, &warnings);
	buffer_free(&warnings);
	return result;
}

static int check_code_stays(const struct recorder *recorder, struct error *error)
{
	const struct remapper remapper = process_find_remapper(recorder->pid);

	for (size_t i = 0; remapper.cause && i < recorder->catalog->sites.count; i++) {
		const struct site *site = recorder->catalog->sites.items[i];

		if ((remapper.moves_libraries || !site->object->is_library) &&
		    capture_is_on(recorder->capture, site))
			return error_set(
				error, -ENOTSUP,
				"%s makes the command copy its code to huge pages, and the copy of a probe such as %s would kill it; run it without that, or with --unsafe",
				remapper.cause, site->tracepoint->full_name);
	}
	return 0;
}

/*
 * A first program with no tracepoints is likely a wrapper, so then the names are checked at the
 * end.
 */
static bool command_ready(void *context, const struct error *failure)
{
	struct recorder *recorder = context;

	recorder->has_been_ready = true;
	if (failure) {
		recorder->refusal = *failure;
		recorder->refusal_code = -ENOEXEC;
	} else if (!recorder->refusal_code && catalog_has_own_tracepoints(recorder->catalog)) {
		recorder->refusal_code = recorder_check_names(recorder, &recorder->refusal);
	}
	if (!recorder->refusal_code && !recorder->options.allows_unsafe)
		recorder->refusal_code = check_code_stays(recorder, &recorder->refusal);
	if (recorder->refusal_code) {
		recorder->is_stopping = true;
		return false;
	}
	output_begin(&recorder->output);
	output_begin(&recorder->exception_output);
	return true;
}

/* These four are how a process is asked to stop, and so are no surprise. */
static bool is_crash(int status)
{
	const int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

	return signal_number && signal_number != SIGINT && signal_number != SIGTERM &&
	       signal_number != SIGHUP && signal_number != SIGPIPE;
}

static void process_ended(void *context, pid_t pid, int status)
{
	struct recorder *recorder = context;
	const char *name = sigabbrev_np(WTERMSIG(status));
	char *reason;

	recorder_replace_memory(recorder, pid, 0, clock_now());
	if (pid != recorder->pid)
		runtime_dir_list_pid(&recorder->home, pid, false);
	if (!is_crash(status))
		return;
	reason = string_format("process %d died of signal %d (SIG%s)", pid, WTERMSIG(status),
			       name ? name : "RT");
	recorder_drain(recorder);
	if (pid == recorder->pid || throttle_take_allowance(&recorder->snaps.deaths, clock_now()))
		recorder_snap_as_is(recorder,
				    &(struct snap_request){ .reason = reason,
							    .dead_pid = pid,
							    .is_automatic = pid != recorder->pid });
	else
		recorder_snap_automatically(recorder, reason, 1, pid);
	free(reason);
}

static void warn(void *context, const char *text)
{
	recorder_say(context, "warning: %s", text);
}

const struct follower_events recorder_follower_events = {
	.started = process_started,
	.mapped = objects_mapped,
	.retired = object_retired,
	.is_on = site_is_on,
	.gap = recorder_mark_gap,
	.ready = command_ready,
	.ended = process_ended,
	.warn = warn,
	.opened = recorder_examine_file,
	.scanned = recorder_take_mappings,
	.memory_replaced = recorder_replace_memory,
};
