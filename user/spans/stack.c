#include "spans/stack.h"

/* Deep in the stack long arguments are left out, to bound what a thread can make us keep. */
#define DEPTH_WITH_ANY_PAYLOAD 16
#define SMALL_PAYLOAD 256

static struct open_entry *innermost_of(const struct span_stack *stack)
{
	return stack->depth ? &stack->frames.items[stack->depth - 1].entry : NULL;
}

/* Each frame points at the one before it, so this must follow any move. */
static void link_frames(struct span_stack *stack)
{
	struct span_frame *frames = stack->frames.items;

	for (size_t i = 0; i < stack->depth; i++) {
		frames[i].entry.outer = i ? &frames[i - 1].entry : NULL;
		frames[i].entry.depth = i;
	}
}

/* Moves a frame to just past the open ones. */
static void drop_frame(struct span_stack *stack, size_t index)
{
	struct span_frame *frames = stack->frames.items;
	const struct span_frame spare = frames[index];

	stack->depth--;
	memmove(frames + index, frames + index + 1, (stack->depth - index) * sizeof(*frames));
	frames[stack->depth] = spare;
	link_frames(stack);
}

static void push_frame(struct span_stack *stack, const struct record *entry)
{
	struct span_frame *frame;

	if (stack->depth == SPAN_STACK_MAX_DEPTH)
		drop_frame(stack, 0);
	if (stack->depth == stack->frames.count) {
		vector_push(&stack->frames, (struct span_frame){ 0 });
		link_frames(stack);
	}
	frame = &stack->frames.items[stack->depth];
	frame->entry = open_entry_of(entry, innermost_of(stack));
	frame->site = entry->site;
	frame->wall_time = record_wall_time(entry);
	frame->times = entry->thread->times;
	frame->flags = entry->flags;
	frame->payload.length = 0;
	if (++stack->depth <= DEPTH_WITH_ANY_PAYLOAD || entry->payload_size <= SMALL_PAYLOAD)
		buffer_add(&frame->payload, entry->payload, entry->payload_size);
	else
		frame->flags |= RECORD_MINIMAL;
}

void span_stack_take(struct span_stack *stack, const struct record *hit)
{
	const struct span_match match = span_match(innermost_of(stack), hit);

	stack->depth -= match.cut + match.closed;
	if (match.opens && hit->site->tracepoint->spans.count)
		push_frame(stack, hit);
}

void span_stack_prune(struct span_stack *stack,
		      bool (*is_stale)(void *context, const struct tracepoint *entry),
		      void *context)
{
	for (size_t i = stack->depth; i-- > 0;) {
		if (is_stale(context, stack->frames.items[i].site->tracepoint))
			drop_frame(stack, i);
	}
}

struct record span_frame_record(const struct span_frame *frame)
{
	return (struct record){
		.time = frame->wall_time,
		.site = frame->site,
		.flags = frame->flags,
		.payload = frame->payload.data,
		.payload_size = frame->payload.length,
	};
}

void span_stack_free(struct span_stack *stack)
{
	vector_for_each(frame, &stack->frames)
		buffer_free(&frame->payload);
	vector_free(&stack->frames);
	stack->depth = 0;
}
