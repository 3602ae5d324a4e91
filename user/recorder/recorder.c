/* Setting a recorder up, and taking it down. */
#include "recorder/recorder.h"

#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "helper/call.h"
#include "os/child.h"
#include "os/file.h"
#include "recorder/parts.h"

#define PRINT_BACKLOG (64 * MIB)

static void add_process(void *writer, pid_t pid, const char *command)
{
	trace_writer_add_process(writer, pid, command);
}

static void describe_to(void *context, struct trace_writer *writer)
{
	const struct recorder *recorder = context;

	follower_each_process(recorder->follower, add_process, writer);
	vector_for_each(site, &recorder->declared) {
		if (*site)
			trace_writer_declare(writer, *site);
	}
}

static void describe_session(struct recorder *recorder)
{
	struct utsname system = { 0 };

	uname(&system);
	recorder->start_time = clock_now();
	recorder->session = (struct session){
		.version = string_copy(TRACENOTE_VERSION),
		.host = string_copy(system.nodename),
		.kernel = string_copy(system.release),
		.machine = string_copy(system.machine),
		.recorder = string_copy(recorder->options.name),
		.options = settings_text(recorder->settings),
		.start_time = clock_wall(),
		.has_clocks = true,
		.clocks = clock_read_offsets(),
	};
}

static int open_streams(struct recorder *recorder, struct error *error)
{
	const int fd = recorder->options.print_fd;

	recorder->messages = stream_new(STDERR_FILENO, PRINT_LIVE, PRINT_BACKLOG);
	recorder->print = fd == STDERR_FILENO ? recorder->messages
					      : stream_new(fd, PRINT_LIVE, PRINT_BACKLOG);
	if (!recorder->messages || !recorder->print)
		return error_set(error, -EAGAIN,
				 "cannot start a thread; raise the limit with ulimit -u");
	return 0;
}

static int open_home(struct recorder *recorder, struct error *error)
{
	int result = runtime_dir_claim(&recorder->home, recorder->options.name,
				       &recorder->has_moved_old_history, error);

	if (result)
		return result;
	result = recorder->definitions_fd = runtime_dir_create(&recorder->home, HOME_DEFINITIONS);
	if (result >= 0) {
		recorder->definitions =
			trace_writer_new(recorder->definitions_fd, &recorder->session);
		result = trace_writer_flush(recorder->definitions);
	}
	if (result >= 0)
		result = runtime_dir_create(&recorder->home, HOME_HISTORY);
	if (result >= 0)
		result = history_new(result, recorder->options.history_size,
				     recorder->settings->thread_buffer_size, &recorder->history);
	if (result < 0)
		return error_set(
			error, result,
			"cannot make the history in %s: %s; lower --history-max, or set TRACENOTE_RUNTIME_DIR",
			recorder->home.path, strerror(-result));
	return 0;
}

static int open_outputs(struct recorder *recorder, struct error *error)
{
	const struct output_source source = { &recorder->session, describe_to, recorder_count_hits,
					      recorder };
	const uint32_t pid = recorder->pid ? recorder->pid : getpid();
	int result =
		output_open(&recorder->output, &recorder->settings->output, pid, &source, error);

	if (!result)
		result = output_open(&recorder->exception_output,
				     &recorder->settings->exception_output, pid, &source, error);
	return result;
}

static int load_programs(struct recorder *recorder, struct error *error)
{
	const struct recorder_options *options = &recorder->options;
	struct follower_options following = { options->loop,     &recorder->features,
					      recorder->catalog, options->descriptions,
					      options->scope,    recorder_follower_events };
	struct capture_options capturing = { options->loop, &recorder->features,
					     .ring_size = options->ring_size,
					     recorder_capture_events };
	int result;

	following.events.context = capturing.events.context = recorder;
	result = follower_new(&following, &recorder->follower, error);
	capturing.follower = recorder->follower;
	return result ? result : capture_new(&capturing, &recorder->capture, error);
}

int recorder_new(const struct recorder_options *options, struct recorder **made,
		 struct error *error)
{
	struct recorder *recorder = memory_zeroed(1, sizeof(*recorder));
	int result;

	recorder->options = *options;
	recorder->settings = options->settings;
	recorder->catalog = catalog_new();
	recorder->pid = options->scope.command ? options->scope.command->pid : options->scope.pid;
	recorder->definitions_fd = -1;
	recorder->deadline = UINT64_MAX;
	describe_session(recorder);
	result = features_detect(&recorder->features, error);
	setpriority(PRIO_PROCESS, 0, TRACER_NICENESS);
	result = result ? result : open_streams(recorder, error);
	result = result ? result : open_home(recorder, error);
	result = result ? result : open_outputs(recorder, error);
	result = result ? result : load_programs(recorder, error);
	if (result) {
		recorder_free(recorder);
		return result;
	}
	capture_state(recorder->capture)->initial_count = recorder->settings->initial_count;
	recorder_suspend(recorder, options->starts_suspended);
	helper_call_on_wait(recorder_keep_up, recorder);
	*made = recorder;
	return 0;
}

/* With no probes yet, there is still a point in waiting if the user or the program expects some. */
static int check_for_probes(const struct recorder *recorder, struct error *error)
{
	const struct follower_scope *scope = &recorder->options.scope;

	if (catalog_has_own_tracepoints(recorder->catalog) ||
	    catalog_find(recorder->catalog, RESERVED_COMPONENT, "control") ||
	    settings_name_component(recorder->settings) || scope->follows)
		return 0;
	/* It may have ended while it was being looked at. */
	if (scope->pid && process_check(scope->pid, error))
		return -ESRCH;
	error_describe(
		error,
		"has no tracepoints; add TN_EVENT lines to it, or name a component that it will load, as in -X print=NAME");
	if (scope->exe)
		error_prefix(error, "%s ", scope->exe);
	else
		error_prefix(error, "process %d ", scope->pid);
	return -ENOENT;
}

static int start_on_running(struct recorder *recorder, struct error *error)
{
	int result = follower_start(recorder->follower, error);
	struct buffer warnings = { 0 };
	pid_t child;

	if (!result)
		result = recorder_find_functions(recorder, recorder->settings, &warnings, error);
	recorder_say_rendered(recorder, &warnings);
	buffer_free(&warnings);
	result = result ? result : check_for_probes(recorder, error);
	if (!result) {
		result = recorder_check_names(recorder, error);
		recorder->is_live = !result;
	}
	result = result ? result : recorder_apply(recorder, error);
	if (result)
		return result;
	output_begin(&recorder->output);
	output_begin(&recorder->exception_output);
	child = follower_find_unfollowed_child(recorder->follower);
	if (child)
		recorder_say(
			recorder,
			"warning: process %d has children with the same probes, such as %d; add --follow to trace them too",
			recorder->pid, child);
	return 0;
}

static void warn_of_unused(struct recorder *recorder, const struct output *output,
			   const char *options)
{
	recorder_say(recorder, "warning: nothing is selected for %s yet; select it with %s",
		     output->path, options);
}

int recorder_start(struct recorder *recorder, struct error *error)
{
	int result;

	recorder_watch_code(recorder, recorder->settings);
	if (recorder->options.scope.command) {
		recorder->is_live = true;
		result = recorder_apply(recorder, error);
		result = result ? result : follower_start(recorder->follower, error);
	} else {
		result = start_on_running(recorder, error);
	}
	if (!result && recorder->has_moved_old_history)
		recorder_say(
			recorder,
			"an earlier recorder of this name died; its history is kept for `tracenote recover --name %s`",
			recorder->home.name);
	if (!result && recorder->output.path && !recorder_selects(recorder, TO_BUFFER | TO_COUNT))
		warn_of_unused(recorder, &recorder->output, "maximal= or minimal=");
	if (!result && recorder->exception_output.path && !recorder_selects(recorder, TO_EXCEPTION))
		warn_of_unused(recorder, &recorder->exception_output, "exception=");
	return result;
}

int recorder_free(struct recorder *recorder)
{
	int print_failure = 0;

	if (!recorder)
		return 0;
	helper_call_on_wait(NULL, NULL);
	if (recorder->home.is_alive)
		runtime_dir_remove(&recorder->home);
	runtime_dir_close(&recorder->home);
	if (recorder->follower)
		follower_stop(recorder->follower);
	capture_free(recorder->capture);
	follower_free(recorder->follower);
	recorder_forget_cut_threads(recorder, UINT64_MAX);
	output_close(&recorder->output);
	output_close(&recorder->exception_output);
	history_free(recorder->history);
	trace_writer_free(recorder->definitions);
	file_close(&recorder->definitions_fd);
	if (recorder->print != recorder->messages)
		print_failure = stream_close(recorder->print);
	stream_close(recorder->messages);
	string_vector_free(&recorder->recent_messages);
	function_set_free(&recorder->functions);
	vector_free(&recorder->selections);
	vector_free(&recorder->retired);
	vector_free(&recorder->declared);
	vector_free(&recorder->cut_threads);
	vector_free(&recorder->listeners);
	vector_free(&recorder->app_requests);
	vector_free(&recorder->snaps.waiting);
	free(recorder->snaps.held_reason);
	free(recorder->command);
	session_free(&recorder->session);
	settings_free(recorder->settings);
	catalog_free(recorder->catalog);
	free(recorder);
	return print_failure;
}

const struct runtime_dir *recorder_home(const struct recorder *recorder)
{
	return &recorder->home;
}
