/* `run`: starts a command, and records it from its first instruction. */
#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/recording.h"
#include "helper/helper.h"

/* A trace that could not be written is a failure even if the command succeeds. */
static int run_command(struct recording *recording, char **words, const char *user)
{
	struct command command;
	struct error error;
	char pid_name[sizeof("2147483647")];
	int own_status, status;

	helper_start();
	if (command_start(&command, words, user, &error))
		return failure(&error);
	snprintf(pid_name, sizeof(pid_name), "%d", command.pid);
	if (!recording->options.name)
		recording->options.name = pid_name;
	recording->options.scope.command = &command;
	recording->options.print_fd = STDERR_FILENO;
	own_status = recording_run(recording);
	recording->options.name = NULL;
	recording->options.scope.command = NULL;
	if (recording->was_refused) {
		command_abandon(&command);
		return own_status;
	}
	status = command_wait(&command, &error);
	if (error.text[0])
		error_print(&error);
	return status ? status : own_status;
}

int command_run(const struct command_kind *kind, int count, char **arguments)
{
	struct recording recording = { 0 };
	const char *user = NULL;
	struct flag flags[1 + RECORDER_FLAG_COUNT] = {
		{ "user", 'u', FLAG_STRING, &user, "NAME", "run the command as this user" },
	};
	struct operands operands;
	int status;

	recording_list_flags(&recording, flags + 1);
	operands = arguments_parse(kind, flags, ARRAY_SIZE(flags), count, arguments);
	status = recording_prepare(kind, &recording);
	if (status < 0)
		status = operands.count ? run_command(&recording, operands.items, user)
					: usage_error(kind, "give the command to run");
	recording_free(&recording);
	return status;
}
