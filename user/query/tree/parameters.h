/* A probed function's parameters, as args.NAME sees them. */
#pragma once

#include "elf/operand_types.h"
#include "query/tree/types.h"

struct typed_parameter {
	const char *name;
	const char *spelling; /* of its type, as in the source */
	const struct type *type;
	const char *obstacle; /* why it cannot be read, as words that follow "is"; or NULL */
	bool is_indirect;     /* the first word is its address */
	struct operand words[2];
};

/* It lasts as long as the script. */
struct parameter_list {
	const char *function;
	const char *obstacle;  /* why there are none, with a next step; or NULL */
	const char *signature; /* lists that have the same one can share their code */
	size_t count;
	const struct typed_parameter *items;
};
