#include "query/check/maps.h"

/* A site that is found later cannot widen a map, so strings get their full size at once. */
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
		fields[i] = (struct field){ type->fields[i].name,
					    make_room(checker, type->fields[i].type) };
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

void map_merge_key(struct checker *checker, const struct node *node, const struct type *type)
{
	merge_into_map(checker, node, &node->map->key, type, "the key of");
}

void map_merge_value(struct checker *checker, const struct node *node, const struct type *type)
{
	merge_into_map(checker, node, &node->map->value, type, "the value of");
}

/* This is no error in a block that awaits its own site, as that site may give the map its types. */
static _Noreturn void fail_unknown(struct checker *checker, const struct node *node)
{
	checker->awaits_site |= instance_is_pending(checker->instance);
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
	    (map->aggregation == AGGREGATION_LHIST && !map->step))
		fail_unknown(checker, node);
	checker->may_guess = false;
	map_merge_value(checker, node, &type_int64);
	map->is_guessed = true;
}

void map_require_types(struct checker *checker, const struct node *node)
{
	if (node->map->is_series)
		map_entry_type(checker, node);
	if (checker->is_inferring)
		return;
	if (!node->map->key)
		fail_unknown(checker, node);
	require_value_type(checker, node);
}

const struct type *map_entry_type(struct checker *checker, const struct node *node)
{
	const struct map *map = node->map;

	if (map->aggregation == AGGREGATION_STATS || map_is_histogram(map) || map->is_series)
		checker_fail(checker, node,
			     "%s holds several numbers, so it is not a value; use print(%s)",
			     map->name, map->name);
	require_value_type(checker, node);
	return map_counts_updates(map) && type_orders_signed(map->value) ? &type_int64 : map->value;
}

const struct type *map_iteration_type(struct checker *checker, const struct node *node)
{
	struct field *fields = source_allocate(checker->source, 2, sizeof(*fields));

	if (!node_is_whole_map(node))
		checker_fail(checker, node,
			     "a loop goes over a whole @map, or a range such as 0..10");
	if (!node->map->key)
		fail_unknown(checker, node);
	if (node->map->key->form == FORM_NONE)
		checker_fail(checker, node, "%s has no keys to go over; read it as a value",
			     node->map->name);
	fields[0].type = node->map->key;
	fields[1].type = map_entry_type(checker, node);
	return type_tuple(checker->source, fields, 2);
}
