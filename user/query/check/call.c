/* Calls. The parser has counted their arguments. */
#include "query/check/checker.h"
#include "query/check/printf.h"

#define MAX_STACK_FRAMES 127

static const struct type *check_string(struct checker *checker, struct node *node)
{
	if (check_value(checker, node)->form != FORM_STRING)
		checker_fail(
			checker, node,
			"this is %s, where a string is needed; str() reads the one at an address",
			type_describe(checker->source, node->type));
	return node->type;
}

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

static void check_printf(struct checker *checker, const struct node *call)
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
}

static bool is_whole_map(const struct node *node)
{
	return node->kind == NODE_MAP && !node->left;
}

static void check_print(struct checker *checker, const struct node *call)
{
	if (!is_whole_map(call->left)) {
		check_value(checker, call->left);
		if (call->left->next)
			checker_fail(
				checker, call->left->next,
				"only a whole @map takes a top and a divisor; print a tuple, or use printf");
	}
	for (struct node *number = call->left->next; number; number = number->next)
		check_number(checker, number);
}

static void check_whole_map(struct checker *checker, const struct node *call)
{
	if (!is_whole_map(call->left))
		checker_fail(checker, call->left, "%s() takes a whole map; write %s(@name)",
			     call->name, call->name);
}

static void check_entries(struct checker *checker, const struct node *call)
{
	for (struct node *entry = call->left; entry; entry = entry->next) {
		if (entry->kind != NODE_MAP || (call->function == FUNCTION_HAS_KEY && entry->next))
			checker_fail(checker, entry,
				     "%s() takes a map and a key; write %s(@name, KEY)", call->name,
				     call->name);
		check_map_key(checker, entry);
		check_map_is_made(checker, entry);
	}
}

/* The most bytes that str() or buf() can give, where `most` is the default. */
static uint32_t check_length(struct checker *checker, struct node *length, uint32_t most)
{
	int64_t value;

	if (!length)
		return most;
	check_number(checker, length);
	if (!node_constant(length, &value))
		return most;
	value = check_constant(checker, length, 0, INT64_MAX);
	return value < most ? value : most;
}

/* An array or a string is its own source. Anything else is an address. */
static const struct type *check_source(struct checker *checker, struct node *node)
{
	const struct type *type = node->kind == NODE_ARGUMENT || node->kind == NODE_CAST
					  ? check_address(checker, node)
					  : check_expression(checker, node);
	const struct node *inner = node;
	const struct argument *argument;

	if (type->form == FORM_STRING || (type->form == FORM_ARRAY && node_is_in_memory(node)))
		return type;
	if (!type_is_number(type))
		check_number(checker, node);
	while (inner->kind == NODE_CAST)
		inner = inner->left;
	argument = inner->kind == NODE_ARGUMENT && checker->instance->site
			   ? site_raw_argument(checker->instance->site, inner->number)
			   : NULL;
	if (!argument || kind_class(argument->kind) != CLASS_STRING)
		check_is_live(checker, node, "the memory at this address");
	return type;
}

static const struct type *check_str(struct checker *checker, const struct node *call)
{
	const struct type *source = check_source(checker, call->left);
	const uint32_t most =
		(source->form == FORM_STRING ? source->size : checker->script->str_size) - 1;

	if (source->form == FORM_STRING && !call->left->next)
		return source;
	return type_new(checker->source, FORM_STRING,
			check_length(checker, call->left->next, most) + 1);
}

static const struct type *check_buf(struct checker *checker, const struct node *call)
{
	const struct type *source = check_source(checker, call->left);
	uint32_t most = checker->script->str_size;

	if (source->form == FORM_STRING && !node_is_in_memory(call->left))
		checker_fail(checker, call->left,
			     "buf() reads memory; give it an address, such as arg0");
	if (!call->left->next && type_is_number(source))
		checker_fail(checker, call,
			     "an address needs a length; write buf(POINTER, LENGTH)");
	if (!call->left->next && call->left->field.type->size < most)
		most = call->left->field.type->size;
	return type_new(checker->source, FORM_BUFFER,
			WORD + check_length(checker, call->left->next, most));
}

static const struct type *check_stack(struct checker *checker, const struct node *call)
{
	const uint32_t frames = call->left
					? check_constant(checker, call->left, 1, MAX_STACK_FRAMES)
					: MAX_STACK_FRAMES;
	struct type *type = type_new(checker->source, FORM_STACK, (1 + frames) * WORD);

	check_is_live(checker, call, "the stack");
	check_is_in_process(checker, call);
	/* Reading it may sleep, and the kernel walks a map under a lock. */
	if (checker->map_loop_depth)
		checker_fail(
			checker, call,
			"the stack cannot be read in a loop over a map; put it in a $variable before the loop");
	type->style = call->number;
	return type;
}

static void check_buckets(struct checker *checker, struct map *map, struct node *call)
{
	const int64_t limit = INT64_MAX / 2;
	struct node *first = call->left->next;
	const int64_t low = check_constant(checker, first, -limit, limit - 1);
	const int64_t high = check_constant(checker, first->next, low + 1, limit);
	const int64_t step = check_constant(checker, first->next->next, 1, high - low);

	if ((high - low) / step > LHIST_MAX_STEPS)
		checker_fail(checker, call, "this makes over %d buckets; use a larger step",
			     LHIST_MAX_STEPS);
	if (map->step && (map->low != low || map->high != high || map->step != step))
		checker_fail(checker, call, "%s has other buckets elsewhere; use a second map",
			     map->name);
	map->low = low;
	map->high = high;
	map->step = step;
}

void check_aggregation(struct checker *checker, struct node *target, struct node *call)
{
	const struct type *type;

	if (call->function == FUNCTION_LHIST)
		check_buckets(checker, target->map, call);
	type = call->left ? check_number(checker, call->left) : &type_uint64;
	if (type->size < WORD || type->form == FORM_POINTER)
		type = type->is_signed ? &type_int64 : &type_uint64;
	check_map_value(checker, target, type);
	check_map_key(checker, target);
}

const struct type *check_call(struct checker *checker, struct node *call)
{
	struct node *first = call->left;

	switch (call->function) {
	case FUNCTION_PRINTF:
		check_printf(checker, call);
		return &type_none;
	case FUNCTION_PRINT:
		check_print(checker, call);
		return &type_none;
	case FUNCTION_TIME:
		if (first)
			check_format(checker, first);
		return &type_none;
	case FUNCTION_STRFTIME:
		check_format(checker, first);
		check_number(checker, first->next);
		return &type_time;
	case FUNCTION_STR:
		return check_str(checker, call);
	case FUNCTION_BUF:
		return check_buf(checker, call);
	case FUNCTION_STRNCMP:
	case FUNCTION_STRCONTAINS:
		check_string(checker, first);
		check_string(checker, first->next);
		if (first->next->next)
			call->number = check_constant(checker, first->next->next, 0, INT64_MAX);
		return &type_uint64;
	case FUNCTION_USYM:
		check_is_live(checker, call, "what an address is called");
		check_is_in_process(checker, call);
		check_number(checker, first);
		return &type_symbol;
	case FUNCTION_USTACK:
		return check_stack(checker, call);
	case FUNCTION_UPTR:
		return check_number(checker, first);
	case FUNCTION_EXIT:
		if (first)
			check_number(checker, first);
		return &type_none;
	case FUNCTION_DELETE:
	case FUNCTION_HAS_KEY:
		check_entries(checker, call);
		return call->function == FUNCTION_DELETE ? &type_none : &type_uint64;
	case FUNCTION_CLEAR:
	case FUNCTION_ZERO:
		check_whole_map(checker, call);
		return &type_none;
	case FUNCTION_LEN:
		check_whole_map(checker, call);
		/* The interpreter looks for the map each time. */
		if (probe_is_in_process(checker->instance->kind) && !checker->script->is_replay)
			check_map_is_made(checker, first);
		return &type_int64;
	case FUNCTION_SNAP:
		if (checker->script->is_replay)
			checker_fail(
				checker, call,
				"a trace has no recorder to snap; run this query on the live process");
		return &type_none;
	default:
		checker_fail(checker, call, "%s() fills a map; write @name = %s(%s);", call->name,
			     call->name, first ? "..." : "");
	}
}
