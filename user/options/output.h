/* The value of output= and exception.output=, and the % tokens in their file names. */
#pragma once

#include "options/settings.h"

/* Parses FILE, {FILE,SIZE} or, with `has_generations`, also {FILE,SIZE,GENERATIONS}. */
int output_parse(const struct syntax *syntax, struct piece value, bool has_generations,
		 struct output_setting *output);
/* Parses a FILE alone. */
int output_parse_path(const struct syntax *syntax, struct piece path,
		      struct output_setting *output);
/* Replaces %p, %d and %t. The caller frees the result. */
char *output_expand_path(const char *path, uint32_t pid, uint64_t wall_time);
