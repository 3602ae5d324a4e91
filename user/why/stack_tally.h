/* Chooses one stack to stand for many: the one where most of their time or samples went. */
#pragma once

#include "why/evidence.h"

typedef VECTOR(struct candidate) stack_tally;

void stack_tally_add(stack_tally *tally, const struct call_stack *stack, uint64_t weight);
/*
 * Frees the tally. Returns the stack with the heaviest innermost named frame, then the heaviest
 * caller of that, and so on; or NULL if it was empty.
 */
const struct call_stack *stack_tally_finish(stack_tally *tally);
