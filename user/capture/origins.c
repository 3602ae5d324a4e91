#include "capture/origins.h"

/* So that the next copy of a coroutine's stack is no larger than unwinding it has needed. */
static void learn_stack_end(const struct origins *origins, const struct live_thread *thread,
			    bool is_unknown)
{
	const struct stack_copy *copy = &thread->stack;
	const struct stack_place place = { stack_copy_pointer(copy) / STACK_PIECE_SIZE,
					   thread->identity.pid };
	const bool was_enough = copy->needed <= copy->bytes.length;

	if (is_unknown && was_enough)
		capture_program_set_stack_end(origins->program, place, copy->start + copy->needed);
	else if (!is_unknown && !was_enough)
		capture_program_set_stack_end(origins->program, place, 0);
}

void origins_announce_frames(struct origins *origins)
{
	const struct capture_events *events = origins->events;
	const frame_vector *frames = &origins->stacks.frames.frames;

	if (origins->announced_frames < frames->count)
		events->new_frames(events->context, frames, origins->announced_frames);
	origins->announced_frames = frames->count;
}

void origins_add_to_record(struct origins *origins, struct live_thread *thread, unsigned int flags,
			   const struct frame *inlined_at, struct record *record)
{
	if (flags & HIT_HAS_CALLER)
		record->caller = inlined_at ? inlined_at
					    : stacks_find_caller(&origins->stacks, record,
								 thread->return_address);
	if (flags & HIT_HAS_STACK) {
		stacks_walk(&origins->stacks, &thread->stack, flags & HIT_STACK_END_UNKNOWN,
			    record);
		learn_stack_end(origins, thread, flags & HIT_STACK_END_UNKNOWN);
		buffer_free(&thread->stack.bytes);
	}
	origins_announce_frames(origins);
}
