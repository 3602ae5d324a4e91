/*
 * Work that another user's process can hold up for as long as it likes, such as reading its memory
 * or its mappings. The helper does it, and we wait only so long. Time in which the work has a CPU
 * or wants one does not count, so a slow machine gives up on nothing. For the loop's thread only.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "os/ipc.h"
#include "util/buffer.h"

/* An errand's subject is the thread that it looks at, or one of these. */
enum call_subject {
	SUBJECT_NONE = 0,
	SUBJECT_PATHS = -1,
	SUBJECT_DEBUG_FILES = -2,
	SUBJECT_LINKS = -3,
};

struct helper_call {
	/* It runs in another process, so it can use nothing but the errand. */
	int (*work)(const struct helper_call *call);
	const void *input;
	size_t input_size;
	/* While an errand on it is held up, and for a moment after, others are refused at once. */
	pid_t subject;
	struct buffer *output; /* the work appends to it; may be NULL */
	bool gives_descriptor; /* as its result */
	struct ipc_fds fds;    /* lent to the work */
	/*
	 * How long to wait, with helper_call_on_wait's function called throughout. With 0 nothing
	 * else is done, and it is a second, from a share that all such errands have.
	 */
	uint64_t timeout;
};

/* Returns the work's result, or -ETIMEDOUT. Until helper_start, it just calls the work. */
int helper_call_run(const struct helper_call *call);
/* Counts other work on a process as given up, and returns -ETIMEDOUT. */
int helper_call_time_out(void);
bool helper_call_is_refused(pid_t subject);
/* How many have given -ETIMEDOUT, for callers that cannot tell that from other failures. */
uint64_t helper_call_timeouts(void);
/*
 * `call` may be NULL. It returns false to cut `timeout` short, as when the tracer is asked to
 * stop. Errands that it runs itself must have none.
 */
void helper_call_on_wait(bool (*call)(void *context), void *context);
