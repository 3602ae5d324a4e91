/* IR that sends a message to the tracer, which then performs an action with the values in it. */
#pragma once

#include "query/ir/lowering.h"

/* The message holds the nodes from `first` on, which may be none. */
void lower_message(struct lowering *lowering, struct action action, const struct node *first);
/* The message holds one word, which `step` gives. */
void lower_word_message(struct lowering *lowering, struct action action, struct instruction step);
