/*
 * Lowers expressions. A term or a slot that these give may be a variable's own, so do not change
 * it.
 */
#pragma once

#include "query/ir/lowering.h"
#include "query/ir/strings.h"

/* A number or a float. */
struct term lower_word(struct lowering *lowering, const struct node *node);
/* These two give the value as `type`, which type_merge accepts with the node's own. */
void lower_into(struct lowering *lowering, const struct node *node, uint32_t to,
		const struct type *type);
uint32_t lower_to_slot(struct lowering *lowering, const struct node *node, const struct type *type);
struct string_slot lower_string(struct lowering *lowering, const struct node *node);
/* The slot of a NODE_MAP's key. */
uint32_t lower_key(struct lowering *lowering, const struct node *entry);
/* What a number points at; or else the address of a node for which node_is_in_memory holds. */
struct address lower_address(struct lowering *lowering, const struct node *node);
/* The address of such a node, even if it is a number. */
struct address lower_part_address(struct lowering *lowering, const struct node *node);
