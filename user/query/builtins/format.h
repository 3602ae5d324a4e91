/* The hooks of a builtin that takes a format and values, as printf() does. */
#pragma once

#include "query/ir/lowering.h"

#define MAX_FORMATTED_VALUES 64 /* the bits of action.literals */
#define FORMATTED_ARGUMENTS "FORMAT, up to 64 values", 1, 1 + MAX_FORMATTED_VALUES
#define FORMATTED_HOOKS FORMATTED_ARGUMENTS, .check = check_formatted, .lower = lower_formatted

const struct type *check_formatted(struct checker *checker, struct node *call);
void lower_formatted(struct lowering *lowering, const struct node *call, uint32_t to);
