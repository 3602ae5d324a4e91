/*
 * Holds a command still, with ptrace, while the tracer attaches to what it has just mapped.
 *
 * The holder is a small process of its own, so that the command's signals and new threads never
 * wait for a tracer that is busy or stopped. It exits when the tracer does, and the kernel then
 * lets the command go.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/error.h"

/* After this, a held thread goes on without the tracer. */
#define HOLD_TIMEOUT (10 * SECOND)

enum hold_reason {
	HOLD_FORKED, /* a new process, when following */
	HOLD_EXECUTED,
	HOLD_LOADING,
};

struct hold {
	uint64_t deadline;
	uint32_t reason;
	pid_t tid;
	bool lets_go; /* in the answer: stop tracing this thread with ptrace */
};

struct holder_options {
	pid_t pid;
	bool follows;
	/* Whether a SIGURG came from the hook in the dynamic loader. It runs in the holder. */
	bool (*claims_signal)(int fd, pid_t tid);
	int claims_fd; /* stays open there */
};

struct holder {
	pid_t pid;
	int channel; /* readable when there is a hold */
};

int holder_start(struct holder *holder, const struct holder_options *options, struct error *error);
/* 1 for a hold, 0 for none yet, and -EPIPE once the holder is gone. */
int holder_next(const struct holder *holder, struct hold *hold);
void holder_release(const struct holder *holder, const struct hold *hold);
void holder_stop(struct holder *holder);
