/* Matches functions against the [FILE/]GLOB patterns of methods= and method{}. */
#pragma once

#include "catalog/catalog.h"

#define FUNCTION_COMPONENT "mt"

struct method_pattern {
	const char *file; /* a glob for a file's name, or empty for any */
	const char *name; /* a glob */
	/* Otherwise a name with a wildcard and no file leaves out libc and the like. */
	bool includes_runtimes;
};

/* Whether it could match a function in the file. */
bool method_searches(struct method_pattern pattern, const char *path);
/* `name` is as demangle_function gives it. */
bool method_matches(struct method_pattern pattern, const char *path, const char *name);
/* Whether the tracepoint is either end of a function that it matches. */
bool method_matches_tracepoint(struct method_pattern pattern, const struct tracepoint *tracepoint);
