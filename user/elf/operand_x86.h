/*
 * Parses one x86-64 operand.
 *
 * AT&T syntax: %reg, $constant, and displacement(base,index,scale) with any part left out.
 * A thread-local one starts with %fs:, or has a displacement such as x@tpoff.
 * Intel syntax, from -masm=intel: reg, constant, and SIZE PTR displacement[base+index*scale].
 */
#pragma once

#include "elf/operand_types.h"

/* It may change `text`. */
bool operand_parse_x86(char *text, const struct operand_context *context, struct operand *operand);
