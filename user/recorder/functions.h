/* Makes tracepoints of the functions that methods= and method{} name. */
#pragma once

#include "options/settings.h"
#include "process/files.h"
#include "symbolize/address_spaces.h"

/* Zeroed, it is empty. */
struct function_set {
	struct function_file *files;
	size_t site_count;
};

struct function_search {
	const struct settings *settings;
	struct file_set *files;
	struct buffer *warnings; /* rendered */
	pid_t thread;            /* of a traced process, or 0 */
	/* The option for which probes have no pid filter, or NULL. */
	const char *unfiltered_by;
};

/* Does nothing for a file that it has seen since function_set_reset. */
int function_set_examine(struct function_set *set, const struct mapped_file *mapped,
			 const struct function_search *search, struct error *error);
void function_set_reset(struct function_set *set);
void function_set_free(struct function_set *set);
