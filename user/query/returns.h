/* Where a function's result can be read without touching its return address. */
#pragma once

#include "elf/code.h"
#include "elf/symbols.h"

typedef VECTOR(uint64_t) address_vector;

/* Appends its return instructions. False if it can leave in another way, or cannot be decoded. */
bool function_find_returns(struct code_file *code, const struct symbol *function,
			   address_vector *returns);
