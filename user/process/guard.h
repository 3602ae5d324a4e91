/*
 * Probes belong to an inode and an offset, so a file that is overwritten in place would get them in
 * the middle of its new code. A guard is a lease: whoever opens the file for writing waits until
 * the guard is closed, the tracer dies, or the kernel's lease-break-time has passed.
 */
#pragma once

#include <stdbool.h>

/* A new descriptor. -EAGAIN if the file is open for writing already. */
int guard_open(int fd);
/* Whether a writer is waiting. False for a negative `guard`. */
bool guard_has_writer(int guard);
/* These two make a callback that keeps the guard up until it is called. */
void *guard_keep(int guard);
void guard_release(void *kept);
