/* Infers the types of maps from all their uses. Each `node` is a NODE_MAP. */
#pragma once

#include "query/check/checker.h"

/* These widen the map's type to hold `type` too, or fail if it cannot. */
void map_merge_key(struct checker *checker, const struct node *node, const struct type *type);
void map_merge_value(struct checker *checker, const struct node *node, const struct type *type);
/* Fails unless the map has its types. BPF that refers to a map cannot load until it is made. */
void map_require_types(struct checker *checker, const struct node *node);
/* What reading an entry gives. */
const struct type *map_entry_type(struct checker *checker, const struct node *node);
/* The tuple of a key and a value that a loop over the map gives. */
const struct type *map_iteration_type(struct checker *checker, const struct node *node);
