/*
 * Keeps the 10-byte nop out of a process that uses Syscall User Dispatch, as Wine does. The kernel
 * turns a probe on that nop into a system call, and dispatch would turn the call into a SIGSYS.
 */
#pragma once

#include "follow/objects.h"

/*
 * Moves the probes of the files in `mappings` to the 1-byte nop, in every process that maps them.
 * Returns once the kernel has restored the long nops in the process of `thread`.
 */
void dispatch_avoid_long_nops(const struct followed_objects *objects, pid_t thread,
			      const mapping_vector *mappings);
/* Warns if the wait status is what such a system call causes. */
void dispatch_explain_death(const struct follower_options *options, pid_t pid, int status);
