/* Statements, variables and maps. */
#include "query/check/checker.h"

#define MAX_LOOP_DEPTH 4
#define MAX_UNROLL 100
/* A type grows by one assignment a round at worst. Any that is left is cut, as a late site's is. */
#define MAX_ROUNDS 16

/* A site that is found later cannot widen a map, so its strings get their room now. */
static const struct type *make_room(struct checker *checker, const struct type *type)
{
	const uint32_t size = checker->script->string_length + WORD;
	struct field *fields;

	if (type->form == FORM_STRING && type->size < size)
		return type_new(checker->source, FORM_STRING, size);
	if (type->form != FORM_TUPLE)
		return type;
	fields = source_allocate(checker->source, type->count, sizeof(*fields));
	for (uint32_t i = 0; i < type->count; i++)
		fields[i].type = make_room(checker, type->fields[i].type);
	return type_tuple(checker->source, fields, type->count);
}

static void merge_into_map(struct checker *checker, const struct node *node,
			   const struct type **known, const struct type *added, const char *what)
{
	const struct type *merged;

	if (checker->has_pending_sites)
		added = make_room(checker, added);
	merged = *known ? type_merge(checker->source, *known, added) : added;
	if (!merged)
		checker_fail(
			checker, node, "%s %s is %s here but %s elsewhere; %s", what,
			node->map->name, type_describe(checker->source, added),
			type_describe(checker->source, *known),
			node->map->is_guessed && node->map->is_fixed
				? "it was read before this probe was found, so give this probe a path"
				: "use a second map");
	if (merged != *known && !node->map->is_fixed) {
		*known = merged;
		checker->has_changed_map = true;
	}
}

void check_map_key(struct checker *checker, struct node *node)
{
	merge_into_map(checker, node, &node->map->key,
		       node->left ? check_value(checker, node->left) : &type_none, "the key of");
}

void check_map_value(struct checker *checker, const struct node *node, const struct type *type)
{
	merge_into_map(checker, node, &node->map->value, type, "the value of");
}

/* A block whose site is still to come is checked again then, and can wait for the map till then. */
static _Noreturn void fail_unknown(struct checker *checker, const struct node *node)
{
	checker->is_blind |= instance_is_pending(checker->instance);
	checker_fail(
		checker, node,
		"what %s holds is not known until a probe that sets it is found; give that probe a path",
		node->map->name);
}

static void require_value_type(struct checker *checker, const struct node *node)
{
	struct map *map = node->map;

	if (map->value)
		return;
	if (instance_is_pending(checker->instance) ||
	    (checker->is_inferring && !checker->may_guess) ||
	    (map->aggregation == FUNCTION_LHIST && !map->step))
		fail_unknown(checker, node);
	checker->may_guess = false;
	check_map_value(checker, node, &type_int64);
	map->is_guessed = true;
}

void check_map_is_made(struct checker *checker, const struct node *node)
{
	if (checker->is_inferring)
		return;
	if (!node->map->key)
		fail_unknown(checker, node);
	require_value_type(checker, node);
}

static const struct type *entry_type(struct checker *checker, const struct node *node)
{
	const struct map *map = node->map;

	if (map->aggregation >= FUNCTION_STATS)
		checker_fail(checker, node,
			     "%s holds several numbers, so it is not a value; use print(%s)",
			     map->name, map->name);
	require_value_type(checker, node);
	return map->aggregation >= FUNCTION_MIN && type_orders_signed(map->value) ? &type_int64
										  : map->value;
}

const struct type *check_map_entry(struct checker *checker, struct node *node)
{
	check_map_key(checker, node);
	return entry_type(checker, node);
}

static struct variable *find_visible(const struct checker *checker, const char *name)
{
	struct variable *variable = checker->instance->block->variables;

	while (variable && (!variable->is_visible || strcmp(variable->definition->name, name) != 0))
		variable = variable->next;
	return variable;
}

static void assign_variable(struct checker *checker, struct node *node, const struct type *type,
			    bool is_new)
{
	struct block *block = checker->instance->block;
	struct variable *variable = is_new ? NULL : find_visible(checker, node->name);
	const struct type *merged;

	for (struct variable *old = block->variables; old && !variable; old = old->next)
		variable = old->definition == node ? old : NULL;
	if (!variable) {
		variable = source_allocate(checker->source, 1, sizeof(*variable));
		*variable = (struct variable){ node, type, .next = block->variables };
		block->variables = variable;
	}
	merged = type_merge(checker->source, variable->type, type);
	if (!merged)
		checker_fail(checker, node, "%s is %s here but %s before; use a second variable",
			     node->name, type_describe(checker->source, type),
			     type_describe(checker->source, variable->type));
	checker->has_changed_variable |= merged != variable->type;
	variable->is_visible = true;
	node->type = variable->type = merged;
	node->variable = variable;
}

const struct type *check_variable(struct checker *checker, struct node *node)
{
	node->variable = find_visible(checker, node->name);
	if (!node->variable)
		checker_fail(
			checker, node,
			"%s has no value here; assign it earlier in this block, or use a @map to share it",
			node->name);
	return node->variable->type;
}

const struct type *check_update(struct checker *checker, struct node *node)
{
	const struct type *amount = check_number(checker, node->right);

	if (node->left->kind == NODE_MAP && !node->left->map->value)
		check_map_value(checker, node->left,
				amount->is_signed ? &type_int64 : &type_uint64);
	return check_number(checker, node->left);
}

static void check_assignment(struct checker *checker, struct node *node)
{
	const struct type *type;

	if (node->left->kind == NODE_MAP && node->left->map->aggregation) {
		check_aggregation(checker, node->left, node->right);
		return;
	}
	type = check_value(checker, node->right);
	if (node->left->kind == NODE_VARIABLE) {
		assign_variable(checker, node->left, type, false);
	} else {
		check_map_value(checker, node->left, type);
		check_map_key(checker, node->left);
	}
}

static const struct type *check_iterated_map(struct checker *checker, struct node *node)
{
	struct field *fields = source_allocate(checker->source, 2, sizeof(*fields));

	if (node->kind != NODE_MAP || node->left)
		checker_fail(checker, node,
			     "a loop goes over a whole @map, or a range such as 0..10");
	if (!node->map->key)
		fail_unknown(checker, node);
	if (node->map->key->form == FORM_NONE)
		checker_fail(checker, node, "%s has no keys to go over; read it as a value",
			     node->map->name);
	fields[0].type = node->map->key;
	fields[1].type = entry_type(checker, node);
	return type_tuple(checker->source, fields, 2);
}

static void check_statements(struct checker *checker, struct node *first);

static void check_loop(struct checker *checker, struct node *node)
{
	if (checker->loop_depth == MAX_LOOP_DEPTH)
		checker_fail(checker, node, "loops can be nested %d deep; use unroll for the rest",
			     MAX_LOOP_DEPTH);
	if (node->kind == NODE_WHILE) {
		check_number(checker, node->condition);
	} else if (node->kind == NODE_FOR_MAP) {
		assign_variable(checker, node->condition, check_iterated_map(checker, node->left),
				true);
	} else {
		check_number(checker, node->left);
		check_number(checker, node->right);
		assign_variable(checker, node->condition, &type_int64, true);
	}
	checker->loop_depth++;
	checker->map_loop_depth += node->kind == NODE_FOR_MAP;
	check_statements(checker, node->body);
	checker->map_loop_depth -= node->kind == NODE_FOR_MAP;
	checker->loop_depth--;
	if (node->kind != NODE_WHILE)
		node->condition->variable->is_visible = false;
}

struct statement_check {
	struct checker *checker;
	struct node *node;
};

static void check_statement(void *context)
{
	const struct statement_check *request = context;
	struct checker *checker = request->checker;
	struct node *node = request->node;

	switch (node->kind) {
	case NODE_ASSIGN:
		check_assignment(checker, node);
		break;
	case NODE_IF:
		check_number(checker, node->condition);
		check_statements(checker, node->body);
		check_statements(checker, node->right);
		break;
	case NODE_UNROLL:
		node->number = check_constant(checker, node->left, 1, MAX_UNROLL);
		check_statements(checker, node->body);
		break;
	case NODE_WHILE:
	case NODE_FOR_RANGE:
	case NODE_FOR_MAP:
		check_loop(checker, node);
		break;
	case NODE_BREAK:
	case NODE_CONTINUE:
		if (!checker->loop_depth)
			checker_fail(checker, node,
				     "this is outside any while or for; `return` leaves the block");
		break;
	case NODE_RETURN:
		break;
	default:
		check_expression(checker, node);
	}
}

static void check_predicate(void *context)
{
	const struct statement_check *request = context;

	check_address(request->checker, request->node);
}

static void attempt(struct checker *checker, void (*step)(void *context), struct node *node)
{
	struct statement_check request = { checker, node };

	if (!source_try(checker->source, step, &request) && !checker->is_inferring &&
	    !checker->is_blind)
		longjmp(*checker->source->escape, 1);
}

static void check_statements(struct checker *checker, struct node *first)
{
	for (struct node *node = first; node; node = node->next)
		attempt(checker, check_statement, node);
}

static void check_block(struct checker *checker, const struct instance *instance)
{
	struct block *block = instance->block;

	checker->instance = instance;
	block->variables = NULL;
	block->inputs = 0;
	do {
		checker->has_changed_variable = checker->is_blind = false;
		checker->loop_depth = checker->map_loop_depth = 0;
		for (struct variable *variable = block->variables; variable;
		     variable = variable->next)
			variable->is_visible = false;
		if (block->predicate)
			attempt(checker, check_predicate, block->predicate);
		check_statements(checker, block->body);
	} while (checker->has_changed_variable);
}

struct script_check {
	struct checker checker;
	const struct instance *instances;
	size_t count;
};

static void check_round(void *context)
{
	struct script_check *request = context;

	request->checker.has_changed_map = false;
	for (size_t i = 0; i < request->count; i++)
		check_block(&request->checker, &request->instances[i]);
}

bool check_instances(struct script *script, const struct instance *instances, size_t count)
{
	struct script_check request = { { script, &script->source, .is_inferring = true },
					instances,
					count };
	struct checker *checker = &request.checker;
	bool is_right;

	for (size_t i = 0; i < count; i++)
		checker->has_pending_sites |= instance_is_pending(&instances[i]);
	for (unsigned int round = 0; round < MAX_ROUNDS; round++) {
		const bool guesses = checker->may_guess = round && !checker->has_changed_map;

		check_round(&request);
		if (guesses && !checker->has_changed_map)
			break;
	}
	checker->is_inferring = false;
	is_right = source_try(&script->source, check_round, &request);
	vector_for_each(map, &script->maps)
		(*map)->is_fixed = map_is_known(*map);
	return is_right;
}

void check_instance(struct script *script, const struct instance *instance)
{
	check_block(&(struct checker){ script, &script->source }, instance);
}
