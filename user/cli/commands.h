/* Each command's entry point. `arguments` starts with the command's name. */
#pragma once

#include "cli/arguments.h"

typedef int command_function(const struct command_kind *kind, int count, char **arguments);

command_function command_list, command_run, command_attach;
command_function command_set, command_suspend, command_resume, command_snap, command_counts;
command_function command_status, command_tail, command_detach, command_recover;
command_function command_format, command_info, command_report, command_export, command_query,
	command_doctor;

/* For a flag that several commands have. */
#define NO_LONG_NOP_HELP "probe with a trap, which Syscall User Dispatch cannot intercept"
