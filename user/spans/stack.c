#include "spans/stack.h"

/* Deep in the stack long arguments are left out, to bound what a thread can make us keep. */
#define DEPTH_WITH_ANY_PAYLOAD 16
#define SMALL_PAYLOAD 256

/* Moves a frame to just past the open ones. */
static void drop_frame(struct span_stack *stack, size_t index)
{
	struct span_frame *frames = stack->frames.items;
	const struct span_frame spare = frames[index];

	stack->depth--;
	memmove(frames + index, frames + index + 1, (stack->depth - index) * sizeof(*frames));
	frames[stack->depth] = spare;
}

static void open_span(struct span_stack *stack, const struct record *record, uint64_t stack_pointer)
{
	struct span_frame *frame;

	if (stack->depth == SPAN_STACK_MAX_DEPTH)
		drop_frame(stack, 0);
	if (stack->depth == stack->frames.count)
		vector_push(&stack->frames, (struct span_frame){ 0 });
	frame = &stack->frames.items[stack->depth++];
	frame->site = record->site;
	frame->wall_time = record_wall_time(record);
	frame->stack_pointer = stack_pointer;
	frame->flags = record->flags;
	frame->payload.length = 0;
	if (stack->depth <= DEPTH_WITH_ANY_PAYLOAD || record->payload_size <= SMALL_PAYLOAD)
		buffer_add(&frame->payload, record->payload, record->payload_size);
	else
		frame->flags |= RECORD_MINIMAL;
}

static void close_abandoned(struct span_stack *stack, uint64_t stack_pointer, bool is_entering)
{
	for (size_t i = stack->depth; i-- > 0;) {
		const uint64_t at_entry = stack->frames.items[i].stack_pointer;

		if (call_was_abandoned(at_entry, stack_pointer, is_entering))
			stack->depth = i;
		else if (at_entry)
			return;
	}
}

static void close_span(struct span_stack *stack, const char *component, const char *span,
		       uint64_t stack_pointer)
{
	for (size_t i = stack->depth; i-- > 0;) {
		const struct span_frame *frame = &stack->frames.items[i];

		if (tracepoint_opens(frame->site->tracepoint, component, span) &&
		    call_may_pair(frame->stack_pointer, stack_pointer)) {
			stack->depth = i;
			return;
		}
	}
}

void span_stack_take(struct span_stack *stack, const struct record *record)
{
	const struct tracepoint *tracepoint = record->site->tracepoint;
	const uint64_t stack_pointer = record_stack_pointer(record);

	/* Any of them may have ended unseen. */
	if (record->flags & RECORD_AFTER_BREAK)
		stack->depth = 0;
	if (stack_pointer)
		close_abandoned(stack, stack_pointer, tracepoint->type == TYPE_ENTRY);
	if (tracepoint->type == TYPE_ENTRY && tracepoint->spans.count)
		open_span(stack, record, stack_pointer);
	for (size_t i = 0; type_is_exit(tracepoint->type) && i < tracepoint->spans.count; i++)
		close_span(stack, tracepoint->component, tracepoint->spans.items[i], stack_pointer);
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
