/* Functions by name, for methods= and method{}: [FILE/]GLOB. */
#pragma once

#include "options/selector.h"

#define FUNCTION_COMPONENT "mt"

/* `ends` is enum function_end. */
int method_parse(const struct syntax *syntax, struct piece item, unsigned int ends,
		 struct selector *selector);
/* Whether it could match a function in the file. */
bool method_searches(const struct selector *selector, const char *path);
/* `name` is as demangle_function gives it. */
bool method_matches(const struct selector *selector, const char *path, const char *name);
/* Whether the tracepoint is either end of a function that it matches. */
bool method_matches_tracepoint(const struct selector *selector,
			       const struct tracepoint *tracepoint);
