#include "cli/recording.h"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "control/server.h"
#include "os/file.h"
#include "recorder/snaps.h"

#define MIN_RING_SIZE (64 * KIB)
#define MAX_RING_SIZE GIB
#define DEFAULT_COMMAND_TIMEOUT (30 * SECOND)

void recording_list_flags(struct recording *recording, struct flag flags[RECORDER_FLAG_COUNT])
{
	struct recorder_options *options = &recording->options;
	const struct flag list[RECORDER_FLAG_COUNT] = {
		{ "options", 'X', FLAG_STRINGS, &recording->option_strings, "OPTIONS",
		  "what to record, and where; `-X help` lists them" },
		{ "output", 'o', FLAG_STRING, &recording->output, "FILE",
		  "write a trace, as -X output=FILE" },
		{ "why", 0, FLAG_SWITCH, &recording->explains, NULL,
		  "record what `tracenote why` needs, as -X waits,samples" },
		{ "follow", 0, FLAG_SWITCH, &options->scope.follows, NULL,
		  "also record the descendants, present and future" },
		{ "name", 0, FLAG_STRING, &options->name, "NAME",
		  "the recorder's name (default: the pid)" },
		{ "templates", 0, FLAG_STRINGS, &recording->template_files, "FILE",
		  "templates for plain USDT probes" },
		{ "snap-dir", 0, FLAG_STRING, &recording->snap_directory, "DIR",
		  "where snaps go (default: here)" },
		{ "snap-on", 0, FLAG_STRING, &recording->snap_endings, "LIST",
		  "the endings that get a snap (default: crash): crash, failure, term, exit or none",
		  .yields = true },
		{ "keep-snaps", 0, FLAG_STRING, &recording->snap_limit, "LIMIT",
		  "delete this recorder's oldest snaps past a number, or a size such as 2g",
		  .yields = true },
		{ "on-snap", 0, FLAG_STRING, &recording->snap_command, "COMMAND",
		  "run this, with no shell, and with each snap's path added", .yields = true },
		{ "on-snap-timeout", 0, FLAG_DURATION, &options->snaps.command.timeout, "TIME",
		  "kill that command after this long (default: 30s)", .yields = true },
		{ "history-max", 0, FLAG_SIZE, &options->history_size, "SIZE",
		  "history for all threads together (default: 64m)" },
		{ "ring-size", 0, FLAG_SIZE, &recording->ring_size, "SIZE",
		  "the kernel's buffer for each CPU (default: up to 8m)" },
		{ "no-app-control", 0, FLAG_SWITCH, &recording->forbids_app_control, NULL,
		  "refuse the program's calls to libtracenote" },
		{ "unsafe", 0, FLAG_SWITCH, &options->allows_unsafe, NULL,
		  "allow abort and segv triggers, and a command that moves its code" },
		{ "no-long-nop", 0, FLAG_SWITCH, &options->avoids_long_nop, NULL,
		  NO_LONG_NOP_HELP },
	};

	memcpy(flags, list, sizeof(list));
	options->history_size = HISTORY_DEFAULT_SIZE;
	options->snaps.command.timeout = DEFAULT_COMMAND_TIMEOUT;
}

static bool parse_endings(const char *text, unsigned int *endings)
{
	static const struct {
		const char *name;
		unsigned int ending;
	} known[] = { { "crash", ENDING_CRASH },
		      { "failure", ENDING_FAILURE },
		      { "term", ENDING_TERM },
		      { "exit", ENDING_EXIT },
		      { "none", 0 } };
	struct piece list = piece_of(text);

	for (struct piece word; piece_next(&list, ',', &word);) {
		size_t i = 0;

		while (i < ARRAY_SIZE(known) && !piece_is(word, known[i].name))
			i++;
		if (i == ARRAY_SIZE(known))
			return false;
		*endings |= known[i].ending;
	}
	return true;
}

/* A bare number is a count. */
static bool parse_limit(const char *text, struct snap_limit *limit)
{
	uint64_t *number = text[strspn(text, "0123456789")] ? &limit->bytes : &limit->count;

	return number_parse_size(text, number) && *number;
}

/* Returns an exit status, or -1 to go on. */
static int check_snap_flags(const struct command_kind *kind, struct recording *recording)
{
	struct recorder_options *options = &recording->options;
	struct error error;
	char *program;
	bool is_found;

	if (!parse_endings(recording->snap_endings ?: "crash", &options->snap_endings))
		return usage_error(
			kind,
			"--snap-on takes a list of crash, failure, term and exit, or none, not `%s`",
			recording->snap_endings);
	if (recording->snap_limit && !parse_limit(recording->snap_limit, &options->snaps.limit))
		return usage_error(
			kind,
			"--keep-snaps takes a number from 1, or a size such as 500m, not `%s`",
			recording->snap_limit);
	if (!recording->snap_command)
		return -1;
	if (snap_command_parse(&options->snaps.command, recording->snap_command, &error))
		return usage_error(kind, "%s", error.text);
	program = file_find_program(options->snaps.command.words.items[0]);
	is_found = program;
	if (!is_found)
		notice("cannot run the --on-snap command %s; check its name, its permissions and PATH",
		       options->snaps.command.words.items[0]);
	free(program);
	return is_found ? -1 : EXIT_FAILURE;
}

/* Returns an exit status, or -1 to go on. */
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
	options->snaps.directory = recording->snap_directory
					   ? realpath(recording->snap_directory, NULL)
					   : file_absolute_path(".");
	/*
	 * Checked at the start, or the first sign of a problem would be the loss of a crash's snap.
	 */
	if (recording->snap_directory &&
	    (!options->snaps.directory || stat(options->snaps.directory, &status) ||
	     !S_ISDIR(status.st_mode) || eaccess(options->snaps.directory, W_OK))) {
		notice("cannot write snaps to %s; give --snap-dir a folder that exists and is writable",
		       recording->snap_directory);
		return EXIT_FAILURE;
	}
	return check_snap_flags(kind, recording);
}

static int read_options(struct recording *recording, struct option_effects *effects,
			struct error *error)
{
	struct settings *settings = recording->options.settings = settings_new();
	int result = 0;

	/* First, so that -X can change either. */
	if (recording->explains)
		vector_insert(&recording->option_strings, 0, "waits,samples");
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

struct signal_receivers {
	struct recorder *recorder;
	const struct command *command; /* or NULL */
};

/*
 * While a command lives, signals are meant for it. The terminal has sent it its own, except for a
 * SIGHUP that went only to the session's leader. The others are passed on.
 */
static void handle_signal(void *context, int number, bool from_terminal)
{
	const struct signal_receivers *receivers = context;

	if (!receivers->command || !process_live_thread(receivers->command->pid))
		recorder_interrupt(receivers->recorder);
	else if (!from_terminal || number == SIGHUP)
		kill(receivers->command->pid, number);
}

static int open_main_loop(struct main_loop *main_loop, struct error *error)
{
	struct sigaction inherited;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGQUIT);
	/* Under nohup it stays ignored. */
	if (sigaction(SIGHUP, NULL, &inherited) || inherited.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	/* A file that reaches its size limit is then a failed write, which is reported. */
	signal(SIGXFSZ, SIG_IGN);
	return main_loop_open(main_loop, &signals, error);
}

static int record(struct recording *recording, struct recorder *recorder, struct error *error)
{
	struct control_server *server = NULL;
	int result =
		control_server_new(recording->options.main_loop->loop, recorder, &server, error);

	result = result ? result : recorder_start(recorder, error);
	if (!result) {
		const uint64_t deadline =
			recording->duration ? clock_now() + recording->duration : UINT64_MAX;

		control_server_allow_nesting(server);
		if (recording->announce)
			recording->announce(recording, recorder);
		result = recorder_run(recorder, deadline, error);
	}
	recording->was_refused = result != 0;
	/* A refused command is killed while it is still held, so that it runs none of its code. */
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
	struct signal_receivers receivers = { .command = options->scope.command };
	struct main_loop main_loop = { .signalled = handle_signal, .signal_context = &receivers };
	struct error error;
	int result = open_main_loop(&main_loop, &error), print_failure;

	options->main_loop = &main_loop;
	recording->was_refused = true;
	if (!result) {
		result = recorder_new(options, &receivers.recorder, &error);
		options->settings = NULL;
	}
	result = result ? result : record(recording, receivers.recorder, &error);
	/* The files are complete, so from here Ctrl-C may end a wait for a stalled reader. */
	main_loop_release_signals(&main_loop);
	print_failure = recorder_free(receivers.recorder);
	main_loop_close(&main_loop);
	options->main_loop = NULL;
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
	free((char *)recording->options.snaps.directory);
	string_vector_free(&recording->options.snaps.command.words);
}
