/* Lowers the blocks of a site to a routine. */
#pragma once

#include "query/ir/probe_site.h"

/*
 * Its blocks must have passed check_instances. Appends the actions that the routine sends. A
 * failure is in source.error. Either way, the caller frees the routine's instructions.
 */
bool lower_routine(struct script *script, const struct probe_site *site, action_vector *actions,
		   struct routine *routine);
