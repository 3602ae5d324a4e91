/* The command that `run` starts. It waits before exec until it is released. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "util/error.h"

struct command {
	pid_t pid;
	const char *name;
	int channel;          /* a byte written here releases it; it writes back why exec failed */
	int announcements[2]; /* a pipe, without BPF (include/tracenote/lane_wire.h) */
	bool has_lane_sites;  /* without BPF: in its own file, so it is sure to announce them */
};

struct command_options {
	const char *user; /* may be NULL */
	bool announces;   /* it tells the tracer of its loads itself */
	bool follows;     /* and so do its descendants */
};

/*
 * Call this before changing the signal mask, the priority or any limit, which it would inherit.
 */
int command_start(struct command *command, char *const *arguments,
		  const struct command_options *options, struct error *error);
void command_release(const struct command *command);
/* After that. Returns whether it has executed its program. */
bool command_await_exec(const struct command *command);
/* Lets go any process that waits for an answer, now or later. */
void command_end_announcements(const struct command *command);
/* Waits for it to end, and gives the status that a shell would. `error` is set if it never ran. */
int command_wait(struct command *command, struct error *error);
/* For a command that has not run any of its own code. */
void command_abandon(struct command *command);
