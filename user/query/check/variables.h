/* The $variables of a block. Each has one type, which is wide enough for all that it is given. */
#pragma once

#include "query/check/checker.h"

/*
 * With `is_new` it hides any variable of the same name, as a loop's does. Then `type` may be NULL.
 */
void variable_assign(struct checker *checker, struct node *node, const struct type *type,
		     bool is_new);
/* Returns its type, or fails if it has not been assigned. */
const struct type *variable_read(struct checker *checker, struct node *node);
