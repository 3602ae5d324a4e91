/*
 * A second process, whose threads make the system calls that might never return. A thread that
 * waits for a FUSE server cannot even be killed, so one of our own would keep the tracer from
 * exiting.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A thread of the helper, and our end of a stream socket to it. */
struct worker {
	int channel;
	pid_t tid;
};

/*
 * Call it once, before anything is mapped that should go when we do. The helper ends once we have,
 * and its last worker has.
 */
void helper_start(void);
bool helper_is_started(void);
/* From here on, workers are threads of our own. */
void helper_dismiss(void);

/*
 * Has `serve` called with the other end of the channel, which is closed when it returns. Without a
 * helper, the thread is one of our own.
 */
int worker_start(struct worker *worker, void (*serve)(int channel));
/* Whether it has a CPU or wants one, rather than waits for something. */
bool worker_is_running(const struct worker *worker);
bool worker_has_ended(const struct worker *worker);
/* For the one that is kept between uses. It is let go at exit. */
struct worker *worker_kept(void);
