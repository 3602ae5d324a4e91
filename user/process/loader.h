/* The debugger interface of a process's dynamic loader. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct loader {
	int fd;               /* the loader's file, owned; -1 if there is none, or it has no hook */
	uint64_t hook_offset; /* of the function that it calls before and after each change */
	uint64_t state_address; /* in the process; 0 if it only calls the hook afterwards */
};

void loader_find(struct loader *loader, pid_t thread);
/* Whether a thread at the hook has finished mapping, with constructors still to run. */
bool loader_is_consistent(const struct loader *loader, pid_t thread);
/* Whether it has LeakSanitizer, which uses ptrace and fails if a ptracer is attached already. */
bool process_has_leak_checker(pid_t thread);
