/*
 * Where to probe a function so as to see it begin and end: on its first instruction, and on each
 * that leaves it. A return probe would replace the return address on the stack, and a C++ exception
 * that then passes through the function ends the process.
 */
#pragma once

#include "disasm/instruction.h"
#include "dwarf/code.h"
#include "elf/symbols.h"

struct function_probe {
	uint64_t address;
	bool is_exit; /* else it is the entry, or a jump back to that */
	struct guard guard;
	struct operand operand; /* of the guard's test */
};

typedef VECTOR(struct function_probe) function_probe_vector;

/* Appends the entry and then the rest. Returns why the function cannot be traced, or NULL. */
const char *function_find_probes(struct code_file *code, const struct symbol *function,
				 function_probe_vector *probes);
