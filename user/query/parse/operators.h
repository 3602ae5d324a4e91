/* How the operators are spelt, and how tightly they bind. */
#pragma once

#include "query/parse/parser.h"

struct operator_syntax {
	enum operator_kind operation;
	const char *text;
	const char *compound; /* its assigning form, or NULL */
	uint8_t precedence;   /* a higher one binds tighter; 0 for a prefix */
};

enum operator_use {
	AS_PREFIX,
	AS_INFIX,
	AS_COMPOUND,
};

/* The operator that the current token is in that use, or NULL. */
const struct operator_syntax *parser_see_operator(const struct parser *parser,
						  enum operator_use use);
