/* The state of lowering one routine: its site, and the block, loop and span that it is in. */
#pragma once

#include "query/check/spans.h"
#include "query/ir/builder.h"

struct lowering {
	struct ir_builder *ir;
	struct script *script;
	action_vector *actions;
	const struct probe_type *type;
	const struct site *site; /* whose arguments the block sees, or NULL */
	const struct span_duties *duties;
	const struct parameter_list *parameters;

	uint32_t end;        /* the label after the block */
	uint32_t next_turn;  /* the label that `continue` goes to, or 0 outside loops */
	uint32_t turns;      /* the slot that counts down from QUERY_MAX_TURNS */
	uint32_t is_leaving; /* a slot that is set while loops are left on the way to `end` */

	uint32_t span;     /* in a span's blocks, the slot of the open span; otherwise 0 */
	uint32_t duration; /* there, the slot of its duration */
	bool is_saving;    /* it is at a span's entry, computing values for the exit */
	/* For the statements inside an expression. */
	void (*lower_statements)(struct lowering *lowering, const struct node *first);
};

/* The slot of an input that the checker has asked for. */
static inline uint32_t lowering_input(const struct lowering *lowering, unsigned int input)
{
	return lowering->ir->routine->inputs[input];
}

/* `type` is that of the pointer, or of what is in memory there. */
static inline struct address lowering_address(const struct lowering *lowering, struct term value,
					      const struct type *type)
{
	return (struct address){ value, type->space
						? type->space == SPACE_ANY
						: probe_type_has(lowering->type, PROBE_IN_KERNEL) };
}

/* Leaves the block, from inside loops too. */
void lower_leave(struct lowering *lowering);
