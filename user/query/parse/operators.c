#include "query/parse/operators.h"

static const struct operator_syntax operators[] = {
	{ OPERATOR_OR, "||", NULL, 1 },
	{ OPERATOR_AND, "&&", NULL, 2 },
	{ OPERATOR_BIT_OR, "|", "|=", 3 },
	{ OPERATOR_BIT_XOR, "^", "^=", 4 },
	{ OPERATOR_BIT_AND, "&", "&=", 5 },
	{ OPERATOR_EQUAL, "==", NULL, 6 },
	{ OPERATOR_NOT_EQUAL, "!=", NULL, 6 },
	{ OPERATOR_LESS, "<", NULL, 7 },
	{ OPERATOR_LESS_OR_EQUAL, "<=", NULL, 7 },
	{ OPERATOR_GREATER, ">", NULL, 7 },
	{ OPERATOR_GREATER_OR_EQUAL, ">=", NULL, 7 },
	{ OPERATOR_SHIFT_LEFT, "<<", "<<=", 8 },
	{ OPERATOR_SHIFT_RIGHT, ">>", ">>=", 8 },
	{ OPERATOR_ADD, "+", "+=", 9 },
	{ OPERATOR_SUBTRACT, "-", "-=", 9 },
	{ OPERATOR_MULTIPLY, "*", "*=", 10 },
	{ OPERATOR_DIVIDE, "/", "/=", 10 },
	{ OPERATOR_REMAINDER, "%", "%=", 10 },
	{ OPERATOR_NOT, "!" },
	{ OPERATOR_NEGATE, "-" },
	{ OPERATOR_COMPLEMENT, "~" },
};

const struct operator_syntax *parser_see_operator(const struct parser *parser,
						  enum operator_use use)
{
	for (size_t i = 0; i < ARRAY_SIZE(operators); i++) {
		const char *text = use == AS_COMPOUND ? operators[i].compound : operators[i].text;

		if (text && (use == AS_PREFIX) == !operators[i].precedence &&
		    parser_sees(parser, text))
			return &operators[i];
	}
	return NULL;
}
