/*
 * Detects a process that is set up to move its code onto huge pages. It would copy each breakpoint
 * with the code, and die of SIGTRAP.
 */
#pragma once

#include "process/process.h"

struct remapper {
	const char *cause; /* the library, variable or flag that moves it; or NULL */
	bool moves_libraries;
};

/* For a process that has loaded its libraries, and has not run yet. */
struct remapper process_find_remapper(pid_t thread);
