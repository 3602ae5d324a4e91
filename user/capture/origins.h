/* Gives a hit's record its origin: the function's caller, or the whole stack. */
#pragma once

#include "capture/program.h"
#include "capture/threads.h"

/* Set `events` and `program`, and zero the rest. */
struct origins {
	const struct capture_events *events;
	const struct capture_program *program;
	struct stacks stacks;
	size_t announced_frames; /* how many new_frames has been told of */
};

/*
 * Uses what `thread` sent before the hit. `flags` has bits of enum hit_flag, and `inlined_at` is
 * from the site's struct caller_plan.
 */
void origins_add_to_record(struct origins *origins, struct live_thread *thread, unsigned int flags,
			   const struct frame *inlined_at, struct record *record);
/* Calls new_frames, if there are any. */
void origins_announce_frames(struct origins *origins);
