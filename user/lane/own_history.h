/* Saves the history that a process has kept with no tracer, because of TRACENOTE_OPTIONS. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "util/error.h"

struct own_history_request {
	const char *reason;
	uint64_t last; /* only this much of it, unless it is 0 */
	char *path; /* NULL for a snap's name in the working directory, which it is then set to */
};

/* Gives -ENODATA, and describes nothing, if the process keeps none. */
int own_history_snap(pid_t pid, struct own_history_request *request, struct error *error);
int own_history_recover(const char *core, struct own_history_request *request, struct error *error);
