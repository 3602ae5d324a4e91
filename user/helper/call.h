/*
 * Runs a function in the helper process, with a timeout. It is for work that another user's process
 * can block for as long as it likes, such as reading that process's memory or mappings. Time in
 * which the work has a CPU or is waiting for one does not count, so a slow machine causes no
 * timeouts. Only the event loop's thread may use it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "os/ipc.h"
#include "util/buffer.h"

/* A call's subject is the thread that it examines, or one of these. */
enum call_subject {
	SUBJECT_NONE = 0,
	SUBJECT_PATHS = -1,
	SUBJECT_DEBUG_FILES = -2,
	SUBJECT_LINKS = -3,
};

struct helper_call {
	/* It runs in another process, so it can use only what is in `call`. */
	int (*work)(const struct helper_call *call);
	const void *input;
	size_t input_size;
	/*
	 * After a timeout, calls on the same subject fail at once until the stalled one has ended.
	 */
	pid_t subject;
	struct buffer *output; /* the work appends to it; may be NULL */
	bool gives_descriptor; /* the work's result is one, unless it is negative */
	struct ipc_fds fds;    /* lent to the work */
	/*
	 * How long to wait, while calling helper_call_on_wait's function. 0 is a short wait:
	 * nothing else runs during it, and it lasts a second at most, from an allowance that all
	 * such calls share.
	 */
	uint64_t timeout;
};

/* Returns the work's result, or -ETIMEDOUT. Until helper_start, it just calls the work. */
int helper_call_run(const struct helper_call *call);
/* Counts a timeout for work that was not a helper call, and returns -ETIMEDOUT. */
int helper_call_time_out(void);
bool helper_call_is_refused(pid_t subject);
/* How many timeouts there have been, for callers that cannot tell one from other failures. */
uint64_t helper_call_timeouts(void);
/*
 * Sets the function to call during long waits, or NULL. It returns false to turn the wait into a
 * short one, as when the tracer is asked to stop. Calls that it makes itself must have no timeout.
 */
void helper_call_on_wait(bool (*call)(void *context), void *context);
