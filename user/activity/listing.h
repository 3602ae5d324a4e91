/*
 * Reads the state and the stack of every traced thread, and stops none. A thread that is off the
 * CPUs is read from its memory, which counts only if it has not run meanwhile. Any other is
 * sampled.
 */
#pragma once

#include "activity/crashes.h"

/* Each thread's state now, by tid and with no stack. It is quick, and safe during a drain. */
seen_vector listing_take(const struct capture *capture);
/* Then their stacks, for which it may take later states. It calls `between` often meanwhile. */
void listing_read_stacks(seen_vector *threads, struct crashes *crashes,
			 void (*between)(void *context), void *context);
