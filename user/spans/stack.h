/* The spans that one thread has open, worked out from its entries and exits. */
#pragma once

#include "trace/record.h"

/* Past this the outermost is forgotten, so that entries with no exits cannot use up the memory. */
#define SPAN_STACK_MAX_DEPTH 256

struct span_frame {
	const struct site *site; /* of its entry */
	uint64_t wall_time;
	uint64_t stack_pointer;
	uint32_t flags;
	struct buffer payload;
};

/* Zeroed, it is empty. */
struct span_stack {
	size_t depth;
	/* Outermost first. Those past `depth` are kept for their buffers. */
	VECTOR(struct span_frame) frames;
};

/*
 * An exit closes the innermost span of its name, and all inside that. See also call_was_abandoned.
 */
void span_stack_take(struct span_stack *stack, const struct record *record);
/* Forgets the spans for which `is_stale` is true. */
void span_stack_prune(struct span_stack *stack,
		      bool (*is_stale)(void *context, const struct tracepoint *entry),
		      void *context);
/* The frame's entry, with no thread or CPU. */
struct record span_frame_record(const struct span_frame *frame);
void span_stack_free(struct span_stack *stack);
