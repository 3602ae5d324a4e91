#include "query/builtins/format.h"

#include "query/check/expression.h"
#include "query/engine/printf.h"
#include "query/ir/message.h"

static void check_conversion(struct checker *checker, const struct format_piece *piece,
			     struct node *value)
{
	const struct type *type = check_value(checker, value);
	const bool is_bytes = type->form == FORM_BUFFER, is_real = type->form == FORM_FLOAT;
	const enum piece_kind wanted = type_is_number(type) ? PIECE_INTEGER
				       : is_real            ? PIECE_FLOAT
				       : is_bytes           ? PIECE_BYTES
							    : PIECE_STRING;

	if (piece->kind != wanted &&
	    !(piece->kind == PIECE_STRING && (type->enumeration || type->is_bool)))
		checker_fail(checker, value, "%%%c cannot show %s; use %s", piece->letter,
			     type_describe(checker->source, type),
			     type_is_number(type) ? piece->kind == PIECE_STRING
							    ? "%d, or str() for an address"
							    : "%d"
			     : is_real            ? "%f or %g"
			     : is_bytes           ? "%r"
						  : "%s");
}

const struct type *check_formatted(struct checker *checker, struct node *call)
{
	struct node *value = call->left->next;
	struct format_piece piece;

	check_literal(checker, call->left, "a format");
	for (const char *rest = call->left->name; *rest;) {
		rest = format_next_piece(rest, &piece);
		if (piece.kind == PIECE_INVALID)
			checker_fail(
				checker, call->left,
				"`%.*s` is not a conversion; use %%d, %%u, %%x, %%o, %%c, %%p, %%s, %%f, %%g, %%r or %%%%, with a width up to %d",
				(int)piece.length, piece.text, FORMAT_MAX_WIDTH);
		if (piece.kind == PIECE_TEXT)
			continue;
		if (!value)
			checker_fail(checker, call, "nothing is given for `%.*s`; add a value",
				     (int)piece.length, piece.text);
		check_conversion(checker, &piece, value);
		value = value->next;
	}
	if (value)
		checker_fail(checker, value, "the format has no conversion for this; add one");
	return &type_none;
}

void lower_formatted(struct lowering *lowering, const struct node *call, uint32_t to)
{
	(void)to;
	lower_message(lowering, (struct action){ call->builtin, call->left->name },
		      call->left->next);
}
