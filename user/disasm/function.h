/*
 * Where to probe a function so as to see it begin and end: on its first instruction, and on each
 * that leaves it. A return probe would replace the return address on the stack, and a C++ exception
 * that then passes through the function ends the process.
 */
#pragma once

#include <tracenote/wire.h>

#include "dwarf/code.h"
#include "elf/operand_types.h"
#include "elf/symbols.h"

struct function_probe {
	uint64_t address;
	bool is_exit; /* else it is the entry, or a jump back to that */
	struct guard guard;
	struct operand operand;  /* of the guard's test */
	bool is_return;          /* it is an exit that is no tail call */
	uint64_t target;         /* of a direct jump */
	bool has_lost_arguments; /* it is an entry that comes after registers have been changed */
};

typedef VECTOR(struct function_probe) function_probe_vector;

/* Appends the entry and then the rest. Returns why the function cannot be traced, or NULL. */
const char *function_find_probes(struct code_file *code, const struct symbol *function,
				 function_probe_vector *probes);
/* Appends a probe for each of its direct jumps to `target`. Fails if one cannot be probed. */
bool function_find_jumps_to(struct code_file *code, const struct symbol *function, uint64_t target,
			    function_probe_vector *probes);
/* Whether it calls `target` directly. If so, `parts` gets where its code is, by address. */
bool function_calls(struct code_file *code, const struct symbol *function, uint64_t target,
		    struct code_range parts[MAX_FUNCTION_PARTS]);
/* Returns why no probe may go at that address in it, or NULL. */
const char *function_check_address(struct code_file *code, const struct symbol *function,
				   uint64_t address);
/* Appends the addresses that its instructions spell out, other than those that they jump to. */
void function_find_references(const struct elf_file *file, const struct symbol *function,
			      code_address_vector *addresses);
