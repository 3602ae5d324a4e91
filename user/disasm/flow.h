/*
 * Decodes a function by following its flow from the entry. A probe in the middle of an instruction,
 * or in data, would corrupt the program, so a function whose code is uncertain is refused.
 */
#pragma once

#include "disasm/function_parts.h"
#include "dwarf/code.h"
#include "elf/symbols.h"

/* A jump, a branch or a return. */
struct transfer {
	uint64_t address;
	struct instruction instruction;
	bool leaves;        /* the function, or may do so */
	bool is_unverified; /* neither direct flow nor a jump table leads to it */
};

struct function_flow {
	struct parts parts;
	VECTOR(struct transfer) transfers;
	code_address_vector callees; /* of its direct calls */
	bool has_exclusive;          /* see struct instruction */
};

/* Returns why the function cannot be traced, or NULL. Free `flow` either way. */
const char *function_flow_decode(struct function_flow *flow, struct code_file *code,
				 const struct symbol *function);
void function_flow_free(struct function_flow *flow);
