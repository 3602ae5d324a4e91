/* Collects the messages that say where a hit came from, and gives its record their frames. */
#include "capture/captured.h"

struct stacks *capture_stacks(struct capture *capture)
{
	return &capture->stacks;
}

void capture_take_origin(struct live_thread *thread, const struct message *message)
{
	if (message->kind == MESSAGE_CALLER) {
		memcpy(&thread->return_address, message + 1, sizeof(thread->return_address));
	} else if (message->kind == MESSAGE_REGISTERS) {
		memcpy(thread->stack.registers, message + 1, sizeof(thread->stack.registers));
		thread->stack.bytes.length = 0;
	} else {
		stack_copy_add(&thread->stack, (const struct stack_message *)message);
	}
}

void capture_add_origin(struct capture *capture, struct live_thread *thread,
			const struct message *hit, struct record *record)
{
	const struct frame *inlined_at = capture->site_slots.items[hit->site].inlined_at;
	const struct capture_events *events = &capture->options.events;
	const frame_vector *frames = &capture->stacks.frames.frames;

	if (hit->flags & HIT_HAS_CALLER)
		record->caller = inlined_at ? inlined_at
					    : stacks_find_caller(&capture->stacks, record,
								 thread->return_address);
	if (hit->flags & HIT_HAS_STACK) {
		stacks_walk(&capture->stacks, &thread->stack, record);
		buffer_free(&thread->stack.bytes);
	}
	if (capture->announced_frames < frames->count)
		events->new_frames(events->context, frames, capture->announced_frames);
	capture->announced_frames = frames->count;
}
