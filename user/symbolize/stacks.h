/* Turns the addresses and copied stacks that come with records into frames. */
#pragma once

#include "dwarf/unwind.h"
#include "symbolize/address_spaces.h"

/* The function of the last frame of a stack that could not be followed to its end. */
#define INCOMPLETE_STACK "[incomplete]"

/* Zeroed, it is empty. */
struct stacks {
	struct address_spaces address_spaces;
	struct frame_table frames;
	size_t place_count;  /* in the caches of all the files */
	uint32_t depth;      /* 0 for as many frames as there are */
	frame_vector walked; /* the last stack */
};

/* How a site's hits tell where its function was called from. */
struct caller_plan {
	struct caller_rule rule;
	const struct frame *inlined_at; /* or else they need not tell */
};

struct caller_plan stacks_plan_caller(struct stacks *stacks, const struct site *site);
/* The call that `return_address` follows, at the time of the record. NULL if that is unknown. */
const struct frame *stacks_find_caller(struct stacks *stacks, const struct record *record,
				       uint64_t return_address);
/*
 * Gives the record, which need have no site, its stack. That lasts until the next call. With
 * `finds_end` it unwinds past `depth` too, so that copy.needed covers the whole stack.
 */
void stacks_walk(struct stacks *stacks, struct stack_copy *copy, bool finds_end,
		 struct record *record);
void stacks_free(struct stacks *stacks);

/* Takes in a MESSAGE_STACK. */
void stack_copy_add(struct stack_copy *copy, const struct stack_message *piece);
