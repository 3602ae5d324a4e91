/*
 * A second process, whose threads make the system calls that might never return. A thread that
 * waits for a FUSE server cannot even be killed, so in the tracer it would prevent the
 * exit.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A thread of the helper, and the tracer's end of a stream socket to it. */
struct worker {
	int channel;
	pid_t tid;
};

/*
 * Call it once, before rings or the history are mapped, since the helper would keep them. It ends
 * when the tracer and its own last worker have both ended.
 */
void helper_start(void);
bool helper_is_started(void);
/* From here on, workers are threads of the tracer. */
void helper_dismiss(void);

/*
 * Has `serve` called with the other end of the channel, which is closed when it returns. Without a
 * helper, the thread is the tracer's.
 */
int worker_start(struct worker *worker, void (*serve)(int channel));
/* Whether it has a CPU or is waiting for one, and so is not blocked. */
bool worker_is_running(const struct worker *worker);
bool worker_has_ended(const struct worker *worker);

/* One worker is kept between calls, to save starting a thread. Taking it fails if there is none. */
bool worker_take_idle(struct worker *worker);
void worker_keep_idle(const struct worker *worker);
/* Takes over a worker that nobody will wait for. */
void worker_detach(const struct worker *worker);
/* How many of those have not ended yet. */
size_t workers_detached(void);
