#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/recording.h"
#include "helper/helper.h"
#include "os/file.h"

/* Returns -1 in the child. The parent waits for it to be live, and returns an exit status. */
static int fork_into_background(struct recording *recording)
{
	int channel[2], status = 0;
	pid_t child;
	char ready;

	signal(SIGCHLD, SIG_DFL);
	if (pipe2(channel, O_CLOEXEC) || (child = fork()) < 0) {
		notice("cannot go into the background: %m; check the limits on processes and files");
		return EXIT_FAILURE;
	}
	if (child == 0) {
		/* Any other pipe of the caller's would stay open for weeks. */
		recording->background_channel = dup2(channel[1], STDERR_FILENO + 1);
		close_range(recording->background_channel + 1, ~0U, 0);
		setsid();
		return -1;
	}
	close(channel[1]);
	if (file_read_fully(channel[0], &ready, 1) == 1)
		return EXIT_SUCCESS;
	waitpid(child, &status, 0);
	return WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

static void let_go_of_caller(struct recording *recording)
{
	int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(nowhere, fd);
	file_close(&nowhere);
	file_write_all(recording->background_channel, "", 1);
	file_close(&recording->background_channel);
}

static void announce(struct recording *recording, struct recorder *recorder)
{
	const size_t count = recorder_selected_count(recorder);
	const char *name = recording->options.name, *plural = count == 1 ? "" : "s";

	if (!recording->in_background)
		recorder_say(recorder,
			     "attached: recorder %s has %zu tracepoint%s on; Ctrl-C ends it", name,
			     count, plural);
	else
		recorder_say(
			recorder,
			"attached: recorder %s has %zu tracepoint%s on; `tracenote detach --name %s` ends it",
			name, count, plural, name);
	if (recording->in_background && recorder_selects(recorder, TO_PRINT))
		recorder_say(
			recorder,
			"warning: nobody sees printed records in the background; use external= and `tracenote tail`");
	recorder_flush_messages(recorder);
	if (recording->in_background)
		let_go_of_caller(recording);
}

static char *default_name(const struct follower_scope *scope)
{
	const char *slash = scope->exe ? strrchr(scope->exe, '/') : NULL,
		   *base = slash ? slash + 1 : scope->exe;

	return base && runtime_dir_name_is_valid(base)
		       ? string_copy(base)
		       : string_format("%d", scope->pid ? scope->pid : getpid());
}

static int attach(struct recording *recording)
{
	struct recorder_options *options = &recording->options;
	struct error error;
	char *name;
	int status;

	status = recording->in_background ? fork_into_background(recording) : -1;
	if (status >= 0)
		return status;
	helper_start();
	if (options->scope.pid && process_check(options->scope.pid, &error))
		return failure(&error);
	options->name = name =
		options->name ? string_copy(options->name) : default_name(&options->scope);
	options->print_fd = STDOUT_FILENO;
	recording->announce = announce;
	status = recording_run(recording);
	free(name);
	return status;
}

int command_attach(const struct command_kind *kind, int count, char **arguments)
{
	struct recording recording = { 0 };
	struct follower_scope *scope = &recording.options.scope;
	struct flag flags[4 + RECORDER_FLAG_COUNT] = {
		{ "pid", 'p', FLAG_PID, &scope->pid, "PID", "the process to record" },
		{ "exe", 0, FLAG_STRING, &scope->exe, "FILE",
		  "or every process that runs this file, now or later" },
		{ "for", 0, FLAG_DURATION, &recording.duration, "TIME",
		  "detach after this long, as in 5s" },
		{ "background", 0, FLAG_SWITCH, &recording.in_background, NULL,
		  "return once the probes are live, and go on recording" },
	};
	struct operands operands;
	int status;

	recording_list_flags(&recording, flags + 4);
	operands = arguments_parse(kind, flags, ARRAY_SIZE(flags), count, arguments);
	status = recording_prepare(kind, &recording);
	if (status < 0)
		status = operands.count || !scope->pid == !scope->exe
				 ? usage_error(kind, "give either -p PID or --exe FILE")
				 : attach(&recording);
	recording_free(&recording);
	return status;
}
