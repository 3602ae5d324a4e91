/* Which function and line an address belongs to, through any inlining. */
#pragma once

#include "dwarf/code.h"

struct source_place {
	char *function; /* NULL if unknown */
	char *file;     /* likewise */
	uint32_t line;
};

typedef VECTOR(struct source_place) place_vector;

/*
 * Gives at least one place: the line itself, and then the call of each function that it was inlined
 * from, outwards.
 */
place_vector code_file_places(struct code_file *code, uint64_t address);
void places_free(place_vector *places);

struct inlined_function {
	const char *symbol;
	uint64_t copies;
	uint64_t address; /* of a copy that is not inlined, or 0 */
};

/*
 * Visits each function that has been inlined. Returns false unless all of the DWARF could be read.
 */
bool code_file_visit_inlined(struct code_file *code,
			     void (*visit)(void *context, const struct inlined_function *function),
			     void *context);
