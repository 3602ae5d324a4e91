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

#include "os/clock.h"
#include "util/error.h"

/* After this, a held thread goes on without the tracer. */
#define HOLD_TIMEOUT (10 * SECOND)

enum hold_reason {
	HOLD_FORKED, /* a new process, when following */
	HOLD_EXECUTED,
	HOLD_LOADING,
	HOLD_STEPPED, /* at a system call, as the last answer asked */
};

struct hold {
	uint64_t deadline;
	uint32_t reason;
	pid_t tid;
	/* These two are in the answer. */
	bool lets_go; /* from now on, trace this thread with ptrace only while it is held */
	bool steps;   /* hold it again at its next system call */
};

/*
 * A thread asks to be held by taking a SIGURG or, if it cannot, by spinning until it is claimed.
 * These run in the holder.
 */
struct hold_requests {
	/* Ends the thread's request. Returns whether it had one. */
	bool (*claim)(void *context, pid_t tid);
	bool (*next_spinner)(void *context, pid_t *tid);
	/* Nobody is left to answer. */
	void (*end)(void *context);
	void *context;
	int claims_fd;   /* these two stay open there */
	int spinners_fd; /* readable when there is one */
};

struct holder_options {
	pid_t pid;
	bool follows;
	struct hold_requests requests;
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
