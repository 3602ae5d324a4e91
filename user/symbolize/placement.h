/*
 * Which instructions of a found function to probe, so that each call is seen once.
 *
 * A call may pass through two pieces of code that were both found: a function and the part that the
 * compiler has split off it, or two of an IFUNC's implementations. The second is then a
 * continuation of the first. Its probes get guards, since it can be called directly too.
 */
#pragma once

#include "disasm/function.h"
#include "symbolize/functions.h"

struct function_placement {
	const char *problem; /* why it cannot be probed, as words that follow "as"; or NULL */
	const char *next_step;
	/* The one probe is at the entry, and must be the kernel's return probe. */
	bool replaces_return;
};

/*
 * Appends its probes, or none if there is a problem. Outside VIEW_SPAN, a guard can only be
 * GUARD_NOT_LOOPING, `loops` with no test, or `skips_callers`.
 */
struct function_placement function_place_probes(struct function_finder *finder,
						const struct found_function *function,
						function_probe_vector *probes);
/* Adds the remark that it is left out, unless the process does not use it. */
void function_remark_on_problem(struct function_finder *finder,
				const struct found_function *function,
				struct function_placement placement);
