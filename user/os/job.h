/* Slow work on a thread of its own, with its completion delivered by the event loop. */
#pragma once

#include <pthread.h>

#include "os/loop.h"

/* Starts a thread that takes no signals. */
int thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

/*
 * Calls `work` on a new thread, then `done` from the loop, even in a nested round. If no thread
 * can be started, it calls both before it returns.
 */
void job_start(struct loop *loop, void (*work)(void *context), void (*done)(void *context),
	       void *context);
