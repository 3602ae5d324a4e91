#include "capture/origins.h"

void origins_add_to_record(struct origins *origins, struct live_thread *thread, unsigned int flags,
			   const struct frame *inlined_at, struct record *record)
{
	const struct capture_events *events = origins->events;
	const frame_vector *frames = &origins->stacks.frames.frames;

	if (flags & HIT_HAS_CALLER)
		record->caller = inlined_at ? inlined_at
					    : stacks_find_caller(&origins->stacks, record,
								 thread->return_address);
	if (flags & HIT_HAS_STACK) {
		stacks_walk(&origins->stacks, &thread->stack, record);
		buffer_free(&thread->stack.bytes);
	}
	if (origins->announced_frames < frames->count)
		events->new_frames(events->context, frames, origins->announced_frames);
	origins->announced_frames = frames->count;
}
