/* Where a function's arguments and its result can be read without harming the process. */
#pragma once

#include "elf/symbols.h"

/*
 * Its start, or as soon after that as the kernel can probe and each call comes once. False if there
 * is no such place.
 */
bool function_find_entry(struct elf_file *elf, const struct symbol *function, uint64_t *address);
/* Whether it jumps back to that address in it, so that one call can come there again and again. */
bool function_loops_to(const struct elf_file *elf, const struct symbol *function, uint64_t address);
/* Whether it jumps to an address from `first` to `last`, or runs off its end into `first`. */
bool function_goes_into(const struct elf_file *elf, const struct symbol *function, uint64_t first,
			uint64_t last);
bool address_takes_probe(const struct elf_file *elf, uint64_t address);
