#include "cli/recording.h"

#include <sys/stat.h>
#include <unistd.h>

#include "control/server.h"
#include "os/file.h"
#include "store/history.h"

#define MIN_RING_SIZE (64 * KIB)
#define MAX_RING_SIZE GIB

void recording_list_flags(struct recording *recording, struct flag flags[RECORDER_FLAG_COUNT])
{
	struct recorder_options *options = &recording->options;
	const struct flag list[RECORDER_FLAG_COUNT] = {
		{ "options", 'X', FLAG_STRINGS, &recording->option_strings, "OPTIONS",
		  "what to record, and where; `-X help` lists them" },
		{ "output", 'o', FLAG_STRING, &recording->output, "FILE",
		  "write a trace, as -X output=FILE" },
		{ "follow", 0, FLAG_SWITCH, &options->scope.follows, NULL,
		  "also record the descendants, present and future" },
		{ "name", 0, FLAG_STRING, &options->name, "NAME",
		  "the recorder's name (default: the pid)" },
		{ "templates", 0, FLAG_STRINGS, &recording->template_files, "FILE",
		  "templates for plain USDT probes" },
		{ "snap-dir", 0, FLAG_STRING, &recording->snap_directory, "DIR",
		  "where snaps go (default: here)" },
		{ "history-max", 0, FLAG_SIZE, &options->history_size, "SIZE",
		  "history for all threads together (default: 64m)" },
		{ "ring-size", 0, FLAG_SIZE, &recording->ring_size, "SIZE",
		  "the kernel's buffer for each CPU (default: up to 8m)" },
		{ "no-app-control", 0, FLAG_SWITCH, &recording->forbids_app_control, NULL,
		  "refuse the program's calls to libtracenote" },
		{ "unsafe", 0, FLAG_SWITCH, &options->allows_unsafe, NULL,
		  "allow abort and segv triggers, and a command that moves its code" },
	};

	memcpy(flags, list, sizeof(list));
	options->history_size = HISTORY_DEFAULT_SIZE;
}

static int check_flags(const struct command_kind *kind, struct recording *recording)
{
	struct recorder_options *options = &recording->options;
	const uint64_t ring_size = recording->ring_size;
	struct stat status;

	if (options->name && !runtime_dir_name_is_valid(options->name))
		return usage_error(
			kind,
			"a recorder's name is up to 64 letters, digits and ._-@+ and does not start with a dot");
	if (options->history_size < HISTORY_MIN_SIZE || options->history_size > HISTORY_MAX_SIZE)
		return usage_error(kind, "--history-max must be from 128k to 64g");
	if (ring_size && (ring_size < MIN_RING_SIZE || ring_size > MAX_RING_SIZE ||
			  (ring_size & (ring_size - 1))))
		return usage_error(kind, "--ring-size must be a power of two from 64k to 1g");
	options->ring_size = ring_size;
	options->allows_app_control = !recording->forbids_app_control;
	/* Links are resolved once, so that nobody can redirect the snaps with one later. */
	options->snap_directory = recording->snap_directory
					  ? realpath(recording->snap_directory, NULL)
					  : file_absolute_path(".");
	/* Better now than when the crash comes. */
	if (recording->snap_directory &&
	    (!options->snap_directory || stat(options->snap_directory, &status) ||
	     !S_ISDIR(status.st_mode) || eaccess(options->snap_directory, W_OK))) {
		notice("cannot write snaps to %s; give --snap-dir a folder that exists and is writable",
		       recording->snap_directory);
		return EXIT_FAILURE;
	}
	return -1;
}

static int read_options(struct recording *recording, struct option_effects *effects,
			struct error *error)
{
	struct settings *settings = recording->options.settings = settings_new();
	int result = 0;

	for (size_t i = 0; !result && i < recording->option_strings.count; i++) {
		const struct option_request request = { recording->option_strings.items[i],
							FROM_COMMAND_LINE,
							recording->options.allows_unsafe };

		result = settings_apply(settings, &request, effects, error);
	}
	if (!result && recording->output)
		result = settings_set_output(settings, recording->output, error);
	settings_add_default(settings, !settings->output.path[0] && !recording->in_background);
	recording->options.starts_suspended = effects->suspension == SUSPEND_ALL;
	return result;
}

int recording_prepare(const struct command_kind *kind, struct recording *recording)
{
	const int status = check_flags(kind, recording);
	struct option_effects effects = { 0 };
	struct buffer text = { 0 };
	struct error error;

	if (status >= 0)
		return status;
	if (read_options(recording, &effects, &error)) {
		error_print(&error);
		return error.source[0] ? EXIT_USAGE : EXIT_FAILURE;
	}
	if (effects.show_help) {
		buffer_add_string(&text, settings_help);
		return output_finish_with(&text);
	}
	if (effects.show_what) {
		settings_add_what(recording->options.settings, &text);
		file_write_all(STDERR_FILENO, text.data, text.length);
		buffer_free(&text);
	}
	recording->options.descriptions = &recording->descriptions;
	return descriptions_load(&recording->descriptions, &recording->template_files, &error)
		       ? failure(&error)
		       : -1;
}

struct signal_handling {
	struct watch watch;
	struct recorder *recorder;
	const struct command *command;
	sigset_t signals;
};

/*
 * While a command lives, signals are its business: the terminal sends it its own, and we pass on
 * the rest.
 */
static void handle_signal(void *context)
{
	struct signal_handling *handling = context;
	bool from_terminal;
	const int signal_number = loop_take_signal(&handling->watch, &from_terminal);

	if (!signal_number)
		return;
	if (!handling->command || !process_live_thread(handling->command->pid))
		recorder_interrupt(handling->recorder);
	else if (!from_terminal || signal_number == SIGHUP)
		kill(handling->command->pid, signal_number);
}

static int take_signals(struct signal_handling *handling, struct loop *loop, struct error *error)
{
	static const int taken[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	struct sigaction inherited;

	sigemptyset(&handling->signals);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++) {
		/* As under nohup. */
		if (taken[i] != SIGHUP || sigaction(SIGHUP, NULL, &inherited) ||
		    inherited.sa_handler != SIG_IGN)
			sigaddset(&handling->signals, taken[i]);
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	handling->watch = (struct watch){ -1, handle_signal, handling };
	if (loop_add_signals(loop, &handling->watch, &handling->signals))
		return error_set(error, -EMFILE,
				 "cannot wait for signals: %m; raise the limit with ulimit -n");
	return 0;
}

static int record(struct recording *recording, struct recorder *recorder, struct error *error)
{
	struct control_server *server = NULL;
	int result = control_server_new(recording->options.loop, recorder, &server, error);

	result = result ? result : recorder_start(recorder, error);
	if (!result) {
		const uint64_t deadline =
			recording->duration ? clock_now() + recording->duration : UINT64_MAX;

		control_server_begin(server);
		if (recording->announce)
			recording->announce(recording, recorder);
		while (recorder_step(recorder, deadline))
			continue;
		result = recorder_refusal(recorder, error);
	}
	recording->was_refused = result != 0;
	/* Before it is let go, so that it runs none of its code. */
	if (result && recording->options.scope.command)
		kill(recording->options.scope.command->pid, SIGKILL);
	if (result)
		recorder_abandon(recorder);
	else
		result = recorder_finish(recorder, error);
	control_server_close(server, result ? error : NULL);
	return result;
}

int recording_run(struct recording *recording)
{
	struct recorder_options *options = &recording->options;
	struct signal_handling handling = { .command = options->scope.command };
	struct error error;
	int result, print_failure;

	options->loop = loop_new();
	recording->was_refused = true;
	result = take_signals(&handling, options->loop, &error);
	if (!result) {
		result = recorder_new(options, &handling.recorder, &error);
		options->settings = NULL;
	}
	result = result ? result : record(recording, handling.recorder, &error);
	/* The files are safe, so Ctrl-C may now end a wait for a stalled reader. */
	loop_remove(options->loop, &handling.watch);
	while (loop_take_signal(&handling.watch, &(bool){ false }))
		continue;
	file_close(&handling.watch.fd);
	sigprocmask(SIG_UNBLOCK, &handling.signals, NULL);
	print_failure = recorder_free(handling.recorder);
	loop_free(options->loop);
	if (!result && print_failure && print_failure != -EPIPE)
		result = error_set(&error, print_failure,
				   "cannot write the printed records: %s; send them somewhere else",
				   strerror(-print_failure));
	if (!result)
		return EXIT_SUCCESS;
	error_print(&error);
	return error.source[0] ? EXIT_USAGE : EXIT_FAILURE;
}

void recording_free(struct recording *recording)
{
	vector_free(&recording->option_strings);
	vector_free(&recording->template_files);
	descriptions_free(&recording->descriptions);
	settings_free(recording->options.settings);
	free((char *)recording->options.snap_directory);
}
