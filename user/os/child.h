/* Starting, watching and reaping the processes that work for the tracer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "os/clock.h"

/* At normal priority, busy threads can keep the tracer off the CPU until its rings overflow. */
#define TRACER_NICENESS (-10)
#define CHILD_SAMPLE_PERIOD (10 * MILLISECOND)

/*
 * Called in the child: blocks all signals, leaves the tracer's terminal, and closes every
 * descriptor but `kept`, which it sorts.
 */
void child_stand_apart(const char *name, int *kept, size_t count);
/* Returns false if it is still there after `timeout`. */
bool child_reap(pid_t pid, uint64_t timeout);

/*
 * Waits for input, and returns false if the time for the next sample comes first. Those times are
 * multiples of CHILD_SAMPLE_PERIOD, so many short waits are sampled as often as one long one.
 */
bool child_wait_for_input(int channel);

/* In bytes. All are 0 for a thread that has gone. */
struct child_sample {
	bool is_running;          /* it has a CPU or is waiting for one */
	uint64_t resident_memory; /* not counting mapped files */
	uint64_t data_size;       /* as RLIMIT_DATA counts it */
};

struct child_sample child_sample(pid_t thread);
