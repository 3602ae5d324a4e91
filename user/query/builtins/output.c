/* printf(), time() and strftime(). A probe sends the values, and the tracer formats them. */
#include "query/check/expression.h"
#include "query/engine/engine.h"
#include "query/engine/printf.h"
#include "query/ir/expression.h"
#include "query/ir/message.h"
#include "query/parse/expression.h"

#define MAX_PRINTF_VALUES 64 /* the bits of action.literals */

static void check_format(struct checker *checker, struct node *node)
{
	if (node->kind != NODE_STRING)
		checker_fail(checker, node, "a format must be a string in quotes; write one here");
	check_expression(checker, node);
}

static void check_conversion(struct checker *checker, const struct format_piece *piece,
			     struct node *value)
{
	const struct type *type = check_value(checker, value);
	const bool is_bytes = type->form == FORM_BUFFER, is_real = type->form == FORM_FLOAT;
	const enum piece_kind wanted = type_is_number(type) ? PIECE_INTEGER
				       : is_real            ? PIECE_FLOAT
				       : is_bytes           ? PIECE_BYTES
							    : PIECE_STRING;

	if (piece->kind != wanted)
		checker_fail(checker, value, "%%%c cannot show %s; use %s", piece->letter,
			     type_describe(checker->source, type),
			     type_is_number(type) ? piece->kind == PIECE_STRING
							    ? "%d, or str() for an address"
							    : "%d"
			     : is_real            ? "%f or %g"
			     : is_bytes           ? "%r"
						  : "%s");
}

static const struct type *check_printf(struct checker *checker, struct node *call)
{
	struct node *value = call->left->next;
	struct format_piece piece;

	check_format(checker, call->left);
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

static void lower_printf(struct lowering *lowering, const struct node *call, uint32_t to)
{
	(void)to;
	lower_message(lowering, (struct action){ call->builtin, call->left->name },
		      call->left->next);
}

static void perform_printf(struct engine *engine, const struct action *action, const char *values)
{
	output_printf(&engine->output, action, values);
}

static const struct type *check_time(struct checker *checker, struct node *call)
{
	if (call->left)
		check_format(checker, call->left);
	return &type_none;
}

static void lower_time(struct lowering *lowering, const struct node *call, uint32_t to)
{
	const struct builtin *nsecs = script_find_builtin(lowering->script, "nsecs");

	(void)to;
	lower_word_message(
		lowering,
		(struct action){ call->builtin, call->left ? call->left->name : "%H:%M:%S\n" },
		(struct instruction){ OP_BUILTIN, .builtin = nsecs });
}

static void perform_time(struct engine *engine, const struct action *action, const char *values)
{
	output_time(&engine->output, action->format, word_at(values));
}

static void parse_strftime(struct parser *parser, struct node *call)
{
	parse_arguments(parser, call);
	call->number = parser->script->time_formats.count;
	vector_push(&parser->script->time_formats,
		    call->left->kind == NODE_STRING ? call->left->name : "");
}

static const struct type *check_strftime(struct checker *checker, struct node *call)
{
	check_format(checker, call->left);
	check_number(checker, call->left->next);
	return &type_time;
}

static void lower_strftime(struct lowering *lowering, const struct node *call, uint32_t to)
{
	ir_move(lowering->ir, to, lower_word(lowering, call->left->next));
	ir_move(lowering->ir, to + WORD, constant(call->number));
}

const struct builtin output_builtins[] = {
	{ "printf", "FORMAT, up to 64 values", 1, 1 + MAX_PRINTF_VALUES, .check = check_printf,
	  .lower = lower_printf, .perform = perform_printf },
	{ "time", "[FORMAT]", 0, 1, .check = check_time, .lower = lower_time,
	  .perform = perform_time },
	{ "strftime", "FORMAT, NANOSECONDS", 2, 2, .parse = parse_strftime, .check = check_strftime,
	  .lower = lower_strftime },
	{ 0 },
};
