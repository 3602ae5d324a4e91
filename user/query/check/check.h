/* The type checker. It writes each expression's type into the tree, and infers the maps' types. */
#pragma once

#include "query/check/checker.h"

/* Checks them all, and fixes the types of the maps that they use. A failure is in source.error. */
bool check_instances(struct script *script, const struct instance *instances, size_t count);
/* Leaves the block's tree typed for this instance, which check_instances has passed. */
void check_instance(struct script *script, const struct instance *instance);
