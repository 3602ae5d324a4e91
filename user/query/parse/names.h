/* Looks up the names in expressions: constants, arguments, builtins and maps. */
#pragma once

#include "query/parse/parser.h"

/* Makes `node` the constant, argN or builtin that the name just taken stands for, or fails. */
void parser_resolve_name(struct parser *parser, const struct token *name, struct node *node);
/* Whether it is the name of a value, leaving aside the kernel's constants. */
bool parser_knows_value(const struct parser *parser, const char *name);
/* Adds the map at its first use. */
struct map *parser_find_map(struct parser *parser, const struct token *name);
