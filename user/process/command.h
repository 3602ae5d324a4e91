/* The command that `run` starts. It waits before exec until it is released. */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "util/error.h"

struct command {
	pid_t pid;
	const char *name;
	int channel; /* a byte written here releases it; it writes back why exec failed */
};

/*
 * Call this before changing the signal mask, the priority or any limit, which it would inherit.
 * `user` may be NULL.
 */
int command_start(struct command *command, char *const *arguments, const char *user,
		  struct error *error);
void command_release(const struct command *command);
/* Waits for it to end, and gives the status that a shell would. `error` is set if it never ran. */
int command_wait(struct command *command, struct error *error);
/* For a command that has not run any of its own code. */
void command_abandon(struct command *command);
