/*
 * The functions that fill a map. An assignment lowers them (ir/statement.c), by enum aggregation.
 */
#include "query/check/expression.h"
#include "query/parse/expression.h"

#define MAX_SERIES_INTERVALS 1000000

static const struct type *check_amount(struct checker *checker, struct node *call)
{
	const struct type *type = call->left ? check_number(checker, call->left) : &type_uint64;

	if (type->size < WORD || type->form == FORM_POINTER || type->enumeration)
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

static void set_bits(struct checker *checker, struct node *call, uint32_t bits)
{
	if (call->map->has_bits && call->map->bits != bits)
		checker_fail(checker, call, "%s has other buckets elsewhere; use a second map",
			     call->map->name);
	call->map->bits = bits;
	call->map->has_bits = true;
}

static const struct type *check_hist(struct checker *checker, struct node *call)
{
	set_bits(checker, call,
		 call->left->next ? check_constant(checker, call->left->next, 0, HIST_MAX_BITS)
				  : 0);
	return check_amount(checker, call);
}

static const struct type *check_percentile(struct checker *checker, struct node *call)
{
	set_bits(checker, call, HIST_MAX_BITS);
	return check_amount(checker, call);
}

static const struct type *check_series(struct checker *checker, struct node *call)
{
	const uint64_t interval = check_constant(checker, call->left->next, 1, INT64_MAX);
	const uint32_t count =
		check_constant(checker, call->left->next->next, 1, MAX_SERIES_INTERVALS);
	struct map *map = call->map;

	if (map->interval && (map->interval != interval || map->interval_count != count))
		checker_fail(checker, call, "%s has other intervals elsewhere; use a second map",
			     map->name);
	map->interval = interval;
	map->interval_count = count;
	return check_amount(checker, call);
}

#define SERIES(name, kind)                                                                        \
	{                                                                                         \
		name, .aggregation = AGGREGATION_##kind, .is_series = true, .check = check_series \
	}

/* Its last argument chooses the row that stands for it from then on. */
static void parse_series(struct parser *parser, struct node *call)
{
	static const struct builtin kinds[] = { SERIES("", LAST), SERIES("avg", AVG),
						SERIES("max", MAX), SERIES("min", MIN),
						SERIES("sum", SUM) };
	const struct node *kind;

	parse_arguments(parser, call);
	kind = call->left->next->next->next;
	for (size_t i = kind != NULL; i < ARRAY_SIZE(kinds); i++) {
		call->builtin = &kinds[i];
		if (!kind || (kind->kind == NODE_STRING && strcmp(kind->name, kinds[i].name) == 0))
			return;
	}
	source_fail(parser->source, kind->at, "expected \"avg\", \"max\", \"min\" or \"sum\"");
}

const struct builtin aggregation_builtins[] = {
	{ "count", "", 0, 0, .aggregation = AGGREGATION_COUNT, .check = check_amount },
	{ "sum", "NUMBER", 1, 1, .aggregation = AGGREGATION_SUM, .check = check_amount },
	{ "min", "NUMBER", 1, 1, .aggregation = AGGREGATION_MIN, .check = check_amount },
	{ "max", "NUMBER", 1, 1, .aggregation = AGGREGATION_MAX, .check = check_amount },
	{ "avg", "NUMBER", 1, 1, .aggregation = AGGREGATION_AVG, .check = check_amount },
	{ "stats", "NUMBER", 1, 1, .aggregation = AGGREGATION_STATS, .check = check_amount },
	{ "hist", "NUMBER[, BITS]", 1, 2, .aggregation = AGGREGATION_HIST, .check = check_hist },
	{ "percentile", "NUMBER", 1, 1, .aggregation = AGGREGATION_PERCENTILE,
	  .check = check_percentile },
	{ "tseries", "NUMBER, INTERVAL, COUNT[, AGGREGATION]", 3, 4, .parse = parse_series },
	{ "lhist", "NUMBER, LOW, HIGH, STEP", 4, 4, .aggregation = AGGREGATION_LHIST,
	  .check = check_lhist },
	{ 0 },
};
