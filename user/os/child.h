/* The processes that the tracer forks to work for it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Busy threads would otherwise keep us from the CPU for longer than a ring lasts. */
#define TRACER_NICENESS (-10)

/*
 * In the child: it takes no signals, and lets go of the tracer's terminal, links and every other
 * descriptor but `kept`, which it sorts.
 */
void child_stand_apart(const char *name, int *kept, size_t count);
/* Returns false if it is still there after `timeout`. */
bool child_reap(pid_t pid, uint64_t timeout);
