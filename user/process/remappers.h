/* Programs that move their own code, as onto huge pages, copy each breakpoint with it and die. */
#pragma once

#include "process/process.h"

struct remapper {
	const char *cause; /* NULL if there is none */
	bool moves_libraries;
};

/* What is bound to move the code of a process that has loaded its libraries, and not yet run. */
struct remapper process_find_remapper(pid_t thread);
