/* `run`: starts a command, and records it from its first instruction. */
#include <stdio.h>
#include <unistd.h>

#include "catalog/fast.h"
#include "cli/commands.h"
#include "cli/recording.h"
#include "helper/helper.h"
#include "helper/untrusted.h"
#include "os/file.h"
#include "recorder/targets.h"

/*
 * Without BPF. A program with no sites of ours may be a wrapper, or load a library that has some.
 */
static int check_may_have_lane(const char *name, bool *has_lane_sites, struct error *error)
{
	char *path = file_find_program(name);
	int fd = path ? open_regular_file(path) : -1;
	struct elf_file file;
	struct error no_bpf;
	bool needs_bpf = false;

	if (fd >= 0 && elf_file_open(&file, fd, name, error) == 0) {
		*has_lane_sites = elf_file_section(&file, LANE_SITES_SECTION);
		needs_bpf = elf_file_section(&file, ".note.tracenote") && !*has_lane_sites;
		elf_file_close(&file);
	}
	file_close(&fd);
	free(path);
	return needs_bpf && features_detect(&(struct features){ 0 }, &no_bpf)
		       ? targets_refuse_without_lane(&no_bpf, error)
		       : 0;
}

/* A trace that could not be written is a failure even if the command succeeds. */
static int run_command(struct recording *recording, char **words, const char *user)
{
	const struct command_options options = { user, features_have_only_lanes(),
						 recording->options.scope.follows };
	struct command command;
	struct error error;
	char pid_name[sizeof("2147483647")];
	bool has_lane_sites = false;
	int own_status, status;

	if (options.announces && check_may_have_lane(words[0], &has_lane_sites, &error))
		return failure(&error);
	helper_start();
	if (command_start(&command, words, &options, &error))
		return failure(&error);
	command.has_lane_sites = has_lane_sites;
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
