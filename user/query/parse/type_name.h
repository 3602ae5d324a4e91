/* Type names, and the C definitions that may come before a script's blocks. */
#pragma once

#include "query/parse/parser.h"

bool parser_sees_type(const struct parser *parser);
const struct type *parse_type(struct parser *parser);
/* A struct, a union, an enum or a # line, if one starts at `offset`. Gives the offset after it. */
uint32_t parse_definition(struct parser *parser, uint32_t offset);
