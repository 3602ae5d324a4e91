/* Statements. Both stop at the closing brace, as what follows a block cannot be read as a token. */
#pragma once

#include "query/parse/parser.h"

struct node *parse_statements(struct parser *parser);
/*
 * As an expression, whose value is that of a last statement with no semicolon; or all of an `if`.
 */
struct node *parse_braces(struct parser *parser);
