/* What the operand parsers of the two architectures share. */
#pragma once

#include <stddef.h>

#include "elf/operand_types.h"

/* Adds up numbers and at most one symbol, as in 8+table-4. No text at all is 0. */
bool operand_evaluate(const char *text, const struct operand_context *context, int64_t *sum,
		      bool *has_symbol);
/* The bytes of a register that are outside the part named are not the argument's. */
void operand_limit_size(struct operand *operand, uint8_t register_size);
/* Splits at commas into trimmed fields, "" for those that are missing. Fails if there are more. */
bool operand_split(char *text, char **fields, size_t count);
