/* IR for the arguments that a tracepoint's template declares. */
#pragma once

#include "query/ir/lowering.h"

/* args.NAME, as the hook of struct probe_type. */
void lower_declared_argument(struct lowering *lowering, const struct node *node, uint32_t to);
/* The same, by its place in the template. */
void lower_declared(struct lowering *lowering, size_t index, uint32_t to);
/* Reads up to `most` bytes of a string argument. Returns the slot of its enum value_status. */
uint32_t lower_declared_string(struct lowering *lowering, size_t index, uint32_t to,
			       struct term most);
