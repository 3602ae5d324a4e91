/* Turns typed trees into the IR. */
#pragma once

#include "query/check.h"
#include "query/ir.h"

/*
 * Makes one routine of blocks that share a site, and appends the actions that it sends. A failure
 * is in source.error. Either way, the caller frees the instructions.
 */
bool lower_routine(struct script *script, const struct instance *instances, size_t count,
		   action_vector *actions, struct routine *routine);
