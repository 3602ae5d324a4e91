/* `attach`: records processes that are already running, in the foreground or the background. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/recording.h"
#include "helper/helper.h"
#include "os/file.h"
#include "recorder/selection.h"
#include "store/console.h"

#define ATTACH_FLAG_COUNT 6

/* Returns -1 in the child. The parent waits until that has attached, and returns an exit status. */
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
		/*
		 * Other inherited descriptors are closed, or a pipe's reader would never see its
		 * end.
		 */
		recording->ready_pipe = dup2(channel[1], STDERR_FILENO + 1);
		close_range(recording->ready_pipe + 1, ~0U, 0);
		setsid();
		return -1;
	}
	close(channel[1]);
	if (file_read_fully(channel[0], &ready, 1) == 1)
		return EXIT_SUCCESS;
	waitpid(child, &status, 0);
	return WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

static void release_parent(struct recording *recording)
{
	int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null_fd, fd);
	file_close(&null_fd);
	file_write_all(recording->ready_pipe, "", 1);
	file_close(&recording->ready_pipe);
}

static void announce(struct recording *recording, struct recorder *recorder)
{
	const struct recorder_controls controls = recorder_controls(recorder);
	const size_t count = selection_count(controls.selection);
	const char *name = recording->options.name, *plural = count == 1 ? "" : "s";

	if (!recording->in_background)
		console_notice(controls.console,
			       "attached: recorder %s has %zu tracepoint%s on; Ctrl-C ends it",
			       name, count, plural);
	else
		console_notice(
			controls.console,
			"attached: recorder %s has %zu tracepoint%s on; `tracenote detach --name %s` ends it",
			name, count, plural, name);
	if (recording->in_background && selection_uses(controls.selection, TO_PRINT))
		console_notice(
			controls.console,
			"warning: nobody sees printed records in the background; use external= and `tracenote tail`");
	console_flush(controls.console);
	if (recording->in_background)
		release_parent(recording);
}

static char *default_name(const struct follower_scope *scope)
{
	const char *path = scope->exe ?: scope->cgroup ?: scope->unit, *base = path ? basename(path) : NULL;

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

static bool has_one_target(const struct follower_scope *scope)
{
	return !!scope->pid + !!scope->exe + !!scope->cgroup + !!scope->unit == 1;
}

int command_attach(const struct command_kind *kind, int count, char **arguments)
{
	struct recording recording = { 0 };
	struct follower_scope *scope = &recording.options.scope;
	struct flag flags[ATTACH_FLAG_COUNT + RECORDER_FLAG_COUNT] = {
		{ "pid", 'p', FLAG_PID, &scope->pid, "PID", "the process to record" },
		{ "exe", 0, FLAG_STRING, &scope->exe, "FILE",
		  "or every process that runs this file, now or later" },
		{ "cgroup", 0, FLAG_STRING, &scope->cgroup, "PATH",
		  "or every process in this cgroup, now and after restarts", .yields = true },
		{ "unit", 0, FLAG_STRING, &scope->unit, "NAME", "or in this unit of systemd",
		  .yields = true },
		{ "for", 0, FLAG_DURATION, &recording.duration, "TIME",
		  "detach after this long, as in 5s" },
		{ "background", 0, FLAG_SWITCH, &recording.in_background, NULL,
		  "return once the probes are live, and go on recording" },
	};
	struct operands operands;
	int status;

	recording_list_flags(&recording, flags + ATTACH_FLAG_COUNT);
	operands = arguments_parse(kind, flags, ARRAY_SIZE(flags), count, arguments);
	status = recording_prepare(kind, &recording);
	if (status < 0)
		status =
			operands.count || !has_one_target(scope)
				? usage_error(
					  kind,
					  "give either -p PID or --exe FILE, or else --cgroup PATH or --unit NAME")
				: attach(&recording);
	recording_free(&recording);
	return status;
}
