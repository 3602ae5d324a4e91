/* The functions that fill a map. An assignment lowers them (ir/statement.c), by enum aggregation.
 */
#include "query/check/expression.h"

static const struct type *check_amount(struct checker *checker, struct node *call)
{
	const struct type *type = call->left ? check_number(checker, call->left) : &type_uint64;

	if (type->size < WORD || type->form == FORM_POINTER)
		return type->is_signed ? &type_int64 : &type_uint64;
	return type;
}

static const struct type *check_lhist(struct checker *checker, struct node *call)
{
	const int64_t limit = INT64_MAX / 2;
	struct map *map = call->map;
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
	return check_amount(checker, call);
}

const struct builtin aggregation_builtins[] = {
	{ "count", "", 0, 0, .aggregation = AGGREGATION_COUNT, .check = check_amount },
	{ "sum", "NUMBER", 1, 1, .aggregation = AGGREGATION_SUM, .check = check_amount },
	{ "min", "NUMBER", 1, 1, .aggregation = AGGREGATION_MIN, .check = check_amount },
	{ "max", "NUMBER", 1, 1, .aggregation = AGGREGATION_MAX, .check = check_amount },
	{ "avg", "NUMBER", 1, 1, .aggregation = AGGREGATION_AVG, .check = check_amount },
	{ "stats", "NUMBER", 1, 1, .aggregation = AGGREGATION_STATS, .check = check_amount },
	{ "hist", "NUMBER", 1, 1, .aggregation = AGGREGATION_HIST, .check = check_amount },
	{ "lhist", "NUMBER, LOW, HIGH, STEP", 4, 4, .aggregation = AGGREGATION_LHIST,
	  .check = check_lhist },
	{ 0 },
};
