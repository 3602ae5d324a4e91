/* Lines that tell the user what an analysis had to leave out. */
#pragma once

#include <stdint.h>

#include "util/vector.h"

/* Adds "`things`: COUNT; `rest`", unless the count is 0. */
static inline void notes_add(string_vector *notes, uint64_t count, const char *things,
			     const char *rest)
{
	if (count)
		vector_push(notes,
			    string_format("%s: %llu; %s", things, (unsigned long long)count, rest));
}
