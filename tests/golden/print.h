/* Prints each stage of the query compiler on standard output. */
#pragma once

#include "query/plan/plan.h"

/* Probes, blocks and maps, as the parser leaves them. */
void print_tree(struct script *script);
/* The blocks of each site with every expression's type, and then the maps' types. */
void print_types(const struct plan *plan);
/* Each routine, and then the actions that they send. */
void print_ir(const struct plan *plan);

void print_type(const struct type *type);
/* In quotes, with control characters escaped. */
void print_quoted(const char *text);
