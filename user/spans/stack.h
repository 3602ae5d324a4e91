/* The spans that one live thread has open, with their entries, for a snap to list. */
#pragma once

#include "spans/matcher.h"

/* Past this the outermost is forgotten, so that entries with no exits cannot use up the memory. */
#define SPAN_STACK_MAX_DEPTH 256

struct span_frame {
	struct open_entry entry;
	const struct site *site;
	uint64_t wall_time;
	struct thread_times times;
	uint32_t flags;
	struct buffer payload;
};

/* Zeroed, it is empty. Setting `depth` to 0 empties it again. */
struct span_stack {
	size_t depth;
	/* Outermost first. Those past `depth` are kept so that their buffers can be used again. */
	VECTOR(struct span_frame) frames;
};

/* Takes any hit of the thread. Entries with no span's name are left out. */
void span_stack_take(struct span_stack *stack, const struct record *hit);
/* Forgets the spans for which `is_stale` is true. */
void span_stack_prune(struct span_stack *stack,
		      bool (*is_stale)(void *context, const struct tracepoint *entry),
		      void *context);
/* The frame's entry, with no thread or CPU. */
struct record span_frame_record(const struct span_frame *frame);
void span_stack_free(struct span_stack *stack);
