/* IR that sends a message to the tracer, which then performs an action with the values in it. */
#pragma once

#include "query/ir/lowering.h"

/* Returns the slot of a message, whose values go after its first word. */
uint32_t message_start(struct lowering *lowering, const struct action *action);
void message_send(struct lowering *lowering, const struct action *action, uint32_t message);
/* The message holds the nodes from `first` on, which may be none. */
void lower_message(struct lowering *lowering, struct action action, const struct node *first);
/* The message holds one word, which `step` gives. */
void lower_word_message(struct lowering *lowering, struct action action, struct instruction step);
