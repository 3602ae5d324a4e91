/*
 * Read leases (F_SETLEASE) on files with probes. A probe belongs to an inode and an offset, so a
 * file that is overwritten in place would get it in the middle of its new code. With a lease,
 * whoever opens the file for writing waits until the lease is closed, the tracer dies, or the
 * kernel's lease-break-time has passed.
 */
#pragma once

#include <stdbool.h>

/* A new descriptor that holds the lease. -EAGAIN if the file is open for writing already. */
int guard_open(int fd);
/* Whether a writer is waiting. False for a negative `lease`. */
bool guard_has_writer(int lease);
/* The first duplicates a lease, as the context for the second: a callback that closes it. */
void *guard_keep(int lease);
void guard_release(void *kept);
