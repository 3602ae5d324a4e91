/*
 * A process is stalled while helper calls on it time out (helper/call.h). Its attached probes go
 * on recording, but the files that it maps meanwhile are not seen, so that time is a gap.
 */
#pragma once

#include "follow/events.h"

struct stall {
	pid_t pid;      /* 0 stands for processes that could not even be identified */
	uint64_t since; /* 0 unless it is stalled */
};

/* Made before some work on a process, to tell afterwards whether any of it timed out. */
struct stall_check {
	uint64_t timeouts;
	uint64_t since;
};

/* `since` is where the gap will start if the work times out. */
struct stall_check stalls_begin(uint64_t since);
bool stalls_have_timed_out(struct stall_check check);
/*
 * Returns whether the work timed out. If so, it begins the stall with a warning and a gap, unless
 * that has begun already. `stall` is NULL if the process is unknown, which only marks a gap.
 */
bool stalls_check(const struct follower_options *options, struct stall *stall,
		  struct stall_check check);
/* Ends the stall, if there is one, with a gap for all of its time. */
void stalls_finish(const struct follower_options *options, struct stall *stall);
