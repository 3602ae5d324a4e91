/* args.NAME in a uprobe: a function's parameters, with the types that its DWARF gives them. */
#pragma once

#include "dwarf/prototype.h"
#include "query/ir/lowering.h"

/* `function` is as the user should see it. */
const struct parameter_list *parameters_from_dwarf(struct source *source, const char *function,
						   const struct function_type *type);
/* A list that has none. `obstacle` is as in struct parameter_list. */
const struct parameter_list *parameters_none(struct source *source, const char *function,
					     const char *obstacle);

/* The hooks of struct probe_type. */
const struct type *check_parameter(struct checker *checker, struct node *node);
void lower_parameter(struct lowering *lowering, const struct node *node, uint32_t to);
/* The one that args.NAME names, whose index becomes the node's `number`. */
const struct typed_parameter *find_parameter(struct checker *checker, struct node *node);
