/* tracenote's notes hold C source text. This decodes it as the compiler would have. */
#pragma once

#include "util/vector.h"

/* Joins adjacent string literals and resolves their escapes. NULL if it is anything else. */
char *spelling_decode_literal(const char *spelling);
/* Splits a macro's arguments at the commas between them, into `most` parts at most. */
void spelling_split_arguments(const char *spelling, size_t most, string_vector *arguments);
