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
