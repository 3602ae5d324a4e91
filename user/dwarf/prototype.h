/* A function's parameters and its result, by its DWARF. */
#pragma once

#include "dwarf/child/prototype_wire.h"
#include "dwarf/code.h"
#include "elf/symbols.h"

/* Every index and offset in it has been checked. */
struct function_type {
	struct buffer bytes;
	struct prototype *prototype; /* NULL if the function has no DWARF */
	const struct source_type *types;
	const struct source_member *members;
	const char *strings;
};

struct prototype_request {
	const struct symbol *function;
	uint64_t probe; /* the address that the program counter in an operand is to stand for */
	bool is_copy;   /* these two as in struct dwarf_request */
	bool follows_pointers;
};

struct function_type code_file_function_type(struct code_file *code,
					     struct prototype_request request);
void function_type_free(struct function_type *function);

/* Why a value cannot be read, as words that can follow "is"; or NULL. */
const char *parameter_obstacle(const struct parameter *parameter);
