/* Parses the arguments of a USDT note, which are in the assembler's syntax. */
#pragma once

#include <stddef.h>

#include "elf/operand_types.h"

#define MAX_OPERANDS 12

/* Returns how many there are. One that cannot be understood is OPERAND_UNREADABLE. */
size_t operands_parse(const char *text, const struct operand_context *context,
		      struct operand operands[MAX_OPERANDS]);
