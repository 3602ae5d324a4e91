/* Turns typed trees into the IR. */
#pragma once

#include "query/check/spans.h"
#include "query/ir/ir.h"

struct routine_request {
	const struct site *site; /* or NULL */
	struct location at;
	const struct instance *instances; /* the blocks that run at the site */
	size_t instance_count;
	const struct span_duties *duties; /* which come after them */
};

/*
 * Makes the routine for a site, and appends the actions that it sends. A failure
 * is in source.error. Either way, the caller frees the instructions.
 */
bool lower_routine(struct script *script, const struct routine_request *request,
		   action_vector *actions, struct routine *routine);
