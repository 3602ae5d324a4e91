/* What the kernel says of its tracepoints and of the functions that can be probed. */
#pragma once

#include <stdbool.h>

#include "util/error.h"
#include "util/vector.h"

struct kernel_function {
	const char *name;
	const char *module; /* or NULL */
};

/* Zeroed, nothing has been opened or read yet. */
struct tracefs {
	int fd;
	struct buffer function_list;
	VECTOR(struct kernel_function) functions; /* by name, which several may share */
};

/* Where tracefs is not mounted, it makes a mount that is attached nowhere. */
int tracefs_open(struct tracefs *tracefs, struct error *error);
/* Appends CATEGORY/NAME of each tracepoint that the two globs match. */
void tracefs_find_events(const struct tracefs *tracefs, const char *category, const char *name,
			 string_vector *found);
/* `event` is CATEGORY/NAME. */
int tracefs_read_format(const struct tracefs *tracefs, const char *event, struct buffer *out);
/* Fills in `functions`, the first time. */
int tracefs_read_functions(struct tracefs *tracefs, struct error *error);
bool tracefs_has_function(const struct tracefs *tracefs, const char *name);
void tracefs_close(struct tracefs *tracefs);
