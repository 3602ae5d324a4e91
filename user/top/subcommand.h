/*
 * Runs `tracenote snap` or `why` for the screen, and gathers what it prints without waiting for it.
 */
#pragma once

#include <sys/types.h>

#include "util/buffer.h"

struct subcommand {
	pid_t pid; /* 0 unless it is running */
	int fd;    /* readable when there is more; negative unless it is running */
	struct buffer output;
};

/* A failure to start it becomes its output. */
void subcommand_start(struct subcommand *command, const char *const *arguments);
void subcommand_read(struct subcommand *command);
void subcommand_free(struct subcommand *command);
