/* A probed function's parameters, or a kernel tracepoint's fields, as args.NAME sees them. */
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
	uint32_t offset; /* in a kernel probe's context */
	/*
	 * Of a tracepoint's field. Its `type` is NULL, as finding that may need the kernel's BTF.
	 */
	uint32_t size;
	bool is_signed;
};

/* It lasts as long as the script. */
struct parameter_list {
	const char *function;
	const char *obstacle;  /* why there are none, with a next step; or NULL */
	const char *signature; /* lists that have the same one can share their code */
	size_t count;
	const struct typed_parameter *items;
	const struct type *result; /* of a kernel function, or NULL */
};
