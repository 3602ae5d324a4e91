/* The debugger interface of a process's dynamic loader. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/vector.h"

typedef VECTOR(uint64_t) offset_vector;

struct loader {
	int fd;               /* the loader's file, owned; -1 if there is none, or it has no hook */
	uint64_t hook_offset; /* of the function that it calls before and after each change */
	uint64_t state_address; /* in the process; 0 if it only calls the hook afterwards */
};

void loader_find(struct loader *loader, pid_t thread);
/*
 * Appends the offsets of the instructions that call the hook, or else the hook's own. A debugger
 * puts a breakpoint on the hook, and a uprobe there would hide every load from it.
 */
void loader_find_hook_calls(const struct loader *loader, offset_vector *offsets);
/* Whether a thread at the hook has finished mapping, with constructors still to run. */
bool loader_is_consistent(const struct loader *loader, pid_t thread);
/* Whether it has LeakSanitizer, which uses ptrace and fails if a ptracer is attached already. */
bool process_has_leak_checker(pid_t thread);
