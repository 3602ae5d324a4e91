/* Where a function's arguments and its result can be read without harming the process. */
#pragma once

#include "dwarf/code.h"
#include "elf/symbols.h"

/* Its start, or as soon after that as the kernel can probe. False if there is no such place. */
bool function_find_entry(const struct elf_file *elf, const struct symbol *function,
			 uint64_t *address);
/*
 * Appends its return instructions. If it can leave in another way, or cannot be decoded, it appends
 * nothing and returns false.
 */
bool function_find_returns(struct code_file *code, const struct symbol *function,
			   code_address_vector *returns);
