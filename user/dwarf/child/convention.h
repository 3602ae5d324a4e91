/*
 * Where the C calling convention puts each parameter. It is needed where DWARF gives a place that
 * the function has yet to copy the value to, as it does throughout at -O0.
 */
#pragma once

#include "dwarf/child/types.h"

/* What the parameters so far have taken. */
struct convention {
	const struct type_table *table;
	unsigned int integers;
	unsigned int floats;
	uint64_t stack;
	bool is_lost; /* one had a type whose passing is not known here */
};

/* Also sets the result's place. */
struct convention convention_start(const struct type_table *table, struct parameter *result);
/* Sets the place and the words of the next parameter, from its type. */
void convention_place(struct convention *convention, struct parameter *parameter);
