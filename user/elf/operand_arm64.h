/*
 * Parses one arm64 operand:
 * x0, w0, sp, constants, [base], [base, offset], [base, index, extension] and [base, :lo12:sym].
 */
#pragma once

#include "elf/operand_types.h"

/* It may change `text`. */
bool operand_parse_arm64(char *text, const struct operand_context *context,
			 struct operand *operand);
