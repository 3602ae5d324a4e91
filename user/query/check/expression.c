#include "query/check/expression.h"

#include "query/check/maps.h"
#include "query/check/variables.h"
#include "util/text.h"

#define MAX_LISTED_FIELDS_LENGTH 200

int64_t check_constant(struct checker *checker, struct node *node, int64_t least, int64_t most)
{
	int64_t value;

	check_number(checker, node);
	if (!node_constant(node, &value))
		checker_fail(checker, node,
			     "this must be a constant; write a number or a parameter");
	if (value < least || value > most)
		checker_fail(checker, node, "this is out of range; use a number from %jd to %jd",
			     (intmax_t)least, (intmax_t)most);
	return value;
}

const char *check_literal(struct checker *checker, struct node *node, const char *what)
{
	if (node->kind != NODE_STRING)
		checker_fail(checker, node, "%s must be a string in quotes; write one here", what);
	check_expression(checker, node);
	return node->name;
}

const struct type *check_value(struct checker *checker, struct node *node)
{
	const struct type *type = check_expression(checker, node);

	if (type->form == FORM_NONE)
		checker_fail(checker, node, "this gives no value; make it a statement of its own");
	if (type->size > QUERY_MAX_VALUE_SIZE || !type->size)
		checker_fail(
			checker, node,
			"this value takes %u bytes, and the limits are 1 and %d; use a part of it",
			type->size, QUERY_MAX_VALUE_SIZE);
	return type;
}

static const struct type *require_number(struct checker *checker, const struct node *node)
{
	if (node->type->form == FORM_FLOAT)
		checker_fail(
			checker, node,
			"a float can only be printed, compared and converted; put (int64) before it");
	if (!type_is_number(node->type))
		checker_fail(checker, node, "this is %s, where a number is needed; %s",
			     type_describe(checker->source, node->type),
			     node->type->form == FORM_STRING
				     ? "compare strings with == or !=, strncmp() or strcontains()"
				     : "use a part of it, or print it");
	return node->type;
}

const struct type *check_number(struct checker *checker, struct node *node)
{
	check_value(checker, node);
	return require_number(checker, node);
}

static const struct type *check_raw_argument(struct checker *checker, struct node *node,
					     bool allows_string)
{
	if (!checker->instance->type->check_argument)
		checker_fail_no_arguments(checker, node);
	return checker->instance->type->check_argument(checker, node, allows_string);
}

const struct type *check_named_type(struct checker *checker, struct node *node)
{
	if (node->condition)
		node->named_type = check_value(checker, node->condition);
	return node->named_type;
}

const struct type *check_address(struct checker *checker, struct node *node)
{
	if (node->kind == NODE_ARGUMENT)
		return node->type = check_raw_argument(checker, node, true);
	if (node->kind == NODE_CAST && check_named_type(checker, node)->form == FORM_POINTER) {
		return node->type = type_in_space(checker->source, node->named_type,
						  check_address(checker, node->left)->space);
	}
	return check_number(checker, node);
}

static bool is_zero(const struct node *node)
{
	return node->kind == NODE_INTEGER && !node->number;
}

static bool is_comparable(const struct type *type)
{
	for (uint32_t i = 0; type->form == FORM_TUPLE && i < type->count; i++) {
		if (!is_comparable(type->fields[i].type))
			return false;
	}
	return type->form != FORM_STRUCT && type->form != FORM_TEXT;
}

/* Of an operator on two numbers. To bpftrace 0.17, a comparison gives a number too. */
static const struct type *result_type(const struct checker *checker, const struct node *node)
{
	if (checker->script->follows_0_27 &&
	    (operator_compares(node->operation) || operator_is_logical(node->operation)))
		return &type_bool;
	return script_computes_signed(checker->script, node->left->type, node->right->type)
		       ? &type_int64
		       : &type_uint64;
}

static const struct type *check_comparison(struct checker *checker, struct node *node)
{
	const bool is_equality = operator_is_equality(node->operation);
	const struct type *left =
		is_equality && is_zero(node->right) && node->left->kind == NODE_ARGUMENT
			? check_address(checker, node->left)
			: check_value(checker, node->left);
	const struct type *right = check_value(checker, node->right);

	if (type_is_word(left) && type_is_word(right))
		return result_type(checker, node);
	node->named_type = type_merge(checker->source, left, right);
	if (!node->named_type || !is_comparable(left))
		checker_fail(checker, node, "cannot compare %s with %s; %s",
			     type_describe(checker->source, left),
			     type_describe(checker->source, right),
			     left->form == FORM_STRING || right->form == FORM_STRING
				     ? "str() reads the string at an address"
				     : "compare their parts");
	if (!is_equality)
		require_number(checker, node->left);
	return script_truth_type(checker->script);
}

static const struct type *check_binary(struct checker *checker, struct node *node)
{
	const struct type *left, *right;

	if (operator_compares(node->operation))
		return check_comparison(checker, node);
	if (operator_is_logical(node->operation)) {
		check_address(checker, node->left);
		check_address(checker, node->right);
		return result_type(checker, node);
	}
	left = check_number(checker, node->left);
	right = check_number(checker, node->right);
	if (operator_is_additive(node->operation) && left->form == FORM_POINTER &&
	    (left->space == SPACE_ANY || probe_type_has(checker->instance->type, PROBE_IN_KERNEL)))
		type_look_up(checker->script, left->element);
	if (operator_is_additive(node->operation) && left->form != right->form)
		return left->form == FORM_POINTER        ? left
		       : node->operation == OPERATOR_ADD ? right
							 : &type_uint64;
	return result_type(checker, node);
}

static const struct type *check_unary(struct checker *checker, struct node *node)
{
	const struct type *type;

	if (node->operation == OPERATOR_NOT) {
		check_address(checker, node->left);
		return script_truth_type(checker->script);
	}
	type = check_value(checker, node->left);
	if (node->operation == OPERATOR_NEGATE && type->form == FORM_FLOAT)
		return type;
	if (node->operation == OPERATOR_NEGATE && node->left->is_numeral)
		return &type_int64;
	return script_computes_signed(checker->script, require_number(checker, node->left),
				      &type_int64)
		       ? &type_int64
		       : &type_uint64;
}

static const struct type *check_choice(struct checker *checker, struct node *node)
{
	const struct type *left, *right, *merged;

	if (node->left)
		check_address(checker, node->condition);
	left = node->left ? check_expression(checker, node->left)
			  : check_number(checker, node->condition);
	right = check_expression(checker, node->right);
	merged = type_merge(checker->source, left, right);
	if (!merged &&
	    (node->may_lack_value || left->form == FORM_NONE || right->form == FORM_NONE))
		return &type_none;
	if (!merged)
		checker_fail(checker, node,
			     "one side of ?: is %s and the other %s; make them alike",
			     type_describe(checker->source, left),
			     type_describe(checker->source, right));
	return merged;
}

/* A char array's value has a NUL added, which is not one of its elements. */
static uint32_t declared_size(const struct node *node)
{
	return node->field.type && node->field.type->size ? node->field.type->size
							  : node->type->size;
}

/*
 * The bytes stay as they are, so the sizes must agree. An array with no count takes it from them.
 */
static const struct type *check_array_cast(struct checker *checker, struct node *node)
{
	const struct type *from = node->left->type, *to = node->named_type;
	const uint32_t size = declared_size(node->left);

	if ((from->form != FORM_INTEGER && from->form != FORM_ARRAY && from->form != FORM_STRING) ||
	    (to->form == FORM_ARRAY ? to->element : to)->form != FORM_INTEGER)
		checker_fail(
			checker, node,
			"an array is cast only to or from an integer, a string or an array of integers; cast its parts");
	if (to->form == FORM_ARRAY && !to->count && size % to->element->size == 0) {
		struct type *sized = type_copy(checker->source, to);

		sized->size = size;
		sized->count = size / to->element->size;
		return sized;
	}
	if (to->size != size)
		checker_fail(
			checker, node,
			"this value has %u bytes, which do not fill that type exactly; cast to one of the same size",
			size);
	return to;
}

static const struct type *check_string_cast(struct checker *checker, struct node *node)
{
	const struct type *from = check_value(checker, node->left);

	if (from->form != FORM_STRING)
		checker_fail(checker, node,
			     "cannot cast %s to a string; str() reads the one at an address",
			     type_describe(checker->source, from));
	if (from->size > node->named_type->size)
		checker_fail(
			checker, node,
			"this string may take %u bytes; cast to that size or more, or cut it with str()",
			from->size);
	return node->named_type;
}

static const struct type *check_cast(struct checker *checker, struct node *node)
{
	if (check_named_type(checker, node)->form == FORM_ARRAY) {
		check_value(checker, node->left);
		return check_array_cast(checker, node);
	}
	if (node->named_type->form == FORM_STRING)
		return check_string_cast(checker, node);
	if (!type_is_number(node->named_type))
		checker_fail(
			checker, node,
			"cannot cast to %s; cast to an integer such as (int64), or to a pointer",
			type_describe(checker->source, node->named_type));
	if (check_value(checker, node->left)->form == FORM_ARRAY)
		return check_array_cast(checker, node);
	if (node->left->type->form != FORM_FLOAT &&
	    !(node->left->type->form == FORM_STRING && node->named_type->is_bool))
		require_number(checker, node->left);
	return node->named_type;
}

static const struct type *check_tuple(struct checker *checker, struct node *node)
{
	struct field *fields = source_allocate(checker->source, node->number, sizeof(*fields));
	uint32_t count = 0;

	for (struct node *member = node->left; member; member = member->next)
		fields[count++] =
			(struct field){ member->member_name, check_value(checker, member) };
	return type_tuple(checker->source, fields, count);
}

static void require_definition(struct checker *checker, const struct node *node,
			       const struct type *type)
{
	type_look_up(checker->script, type);
	if (type->form == FORM_STRUCT && !type->alignment)
		checker_fail(checker, node,
			     "struct %s is not defined; define it at the top of the script",
			     type->name);
}

/* As in bpftrace, a plain integer points at a word. */
static const struct type *pointed_type(struct checker *checker, const struct node *node)
{
	const struct type *pointer = require_number(checker, node->left);

	check_is_live(checker, node, "the memory that a pointer points at");
	if (pointer->form == FORM_INTEGER)
		return pointer->is_signed ? &type_int64 : &type_uint64;
	require_definition(checker, node->left, pointer->element);
	if (pointer->element->form == FORM_NONE)
		checker_fail(checker, node->left,
			     "this points at void; cast it, as with (uint8 *)");
	return pointer->element;
}

/* A char array may have no NUL, so its value is a byte longer. */
static const struct type *take_part(struct checker *checker, struct node *node, struct field field)
{
	node->field = field;
	return field.type->form == FORM_STRING
		       ? type_new(checker->source, FORM_STRING,
				  field.type->size ? field.type->size + 1
						   : checker->script->str_size)
		       : field.type;
}

static const struct type *check_index(struct checker *checker, struct node *node)
{
	const struct type *whole = check_expression(checker, node->left);
	const uint32_t count =
		whole->form == FORM_STRING ? declared_size(node->left) : whole->count;
	int64_t index;

	check_number(checker, node->right);
	if (whole->form == FORM_TUPLE) {
		node->field = whole->fields[check_constant(checker, node->right, 0, count - 1)];
		return node->field.type;
	}
	if (whole->form == FORM_POINTER)
		return take_part(checker, node,
				 (struct field){ .type = pointed_type(checker, node) });
	if (whole->form != FORM_ARRAY && whole->form != FORM_STRING)
		checker_fail(
			checker, node->left,
			"cannot index %s; cast an address to a pointer first, as with (int32 *)",
			type_describe(checker->source, whole));
	if (count && node_constant(node->right, &index))
		check_constant(checker, node->right, 0, count - 1);
	return take_part(checker, node,
			 (struct field){ .type = whole->form == FORM_STRING
							 ? type_integer(checker->source, 1, true)
							 : whole->element });
}

static struct field find_field(struct checker *checker, const struct node *node,
			       const struct type *whole, const char *name)
{
	struct suggestion suggestion = { name };
	struct buffer names = { 0 };
	struct field field;

	if (type_find_field(whole, name, &field))
		return field;
	for (uint32_t i = 0; i < whole->count; i++) {
		if (!whole->fields[i].name)
			continue;
		buffer_printf(&names, "%s%s", names.length ? ", " : "", whole->fields[i].name);
		suggestion_consider(&suggestion, whole->fields[i].name);
	}
	source_keep(checker->source, buffer_string(&names));
	if (suggestion.best && names.length > MAX_LISTED_FIELDS_LENGTH)
		checker_fail(checker, node, "struct %s has no field `%s`; did you mean `%s`?",
			     whole->name, name, suggestion.best);
	checker_fail(checker, node, "no field `%s`; %s%s has %s", name,
		     whole->name ? "struct " : "this record", whole->name ?: "", names.data);
}

static const struct type *check_field(struct checker *checker, struct node *node)
{
	const struct type *whole = check_expression(checker, node->left);

	if (whole->form == FORM_TUPLE) {
		if (node->name ? !whole->fields->name : node->number >= whole->count)
			checker_fail(checker, node, "this tuple's members are .0 to .%u",
				     whole->count - 1);
		node->field = node->name ? find_field(checker, node, whole, node->name)
					 : whole->fields[node->number];
		return node->field.type;
	}
	if (whole->form == FORM_POINTER)
		whole = pointed_type(checker, node);
	if (whole->form != FORM_STRUCT)
		checker_fail(checker, node->left,
			     "%s has no fields; cast an address first, as with (struct NAME *)",
			     type_describe(checker->source, whole));
	return take_part(checker, node, find_field(checker, node, whole, node->name ?: ""));
}

static const struct type *check_sizeof(struct checker *checker, struct node *node)
{
	const struct type *type =
		node->left ? check_expression(checker, node->left) : node->named_type;

	if (node->left && node->left->field.type)
		type = node->left->field.type;
	require_definition(checker, node, type);
	node->number = node->name ? 0 : type_size_in_c(type);
	for (char *path = node->name ? source_keep(checker->source, string_copy(node->name)) : NULL;
	     path;) {
		struct field field;

		if (type->form != FORM_STRUCT)
			checker_fail(checker, node, "%s has no fields; give offsetof() a struct",
				     type_describe(checker->source, type));
		field = find_field(checker, node, type, strsep(&path, "."));
		node->number += field.offset;
		type = field.type;
	}
	return &type_uint64;
}

void check_map_key(struct checker *checker, struct node *node)
{
	map_merge_key(checker, node, node->left ? check_value(checker, node->left) : &type_none);
}

static const struct type *check_update(struct checker *checker, struct node *node)
{
	const struct type *amount = check_number(checker, node->right);

	if (node->left->kind == NODE_MAP && !node->left->map->value)
		map_merge_value(checker, node->left,
				amount->is_signed ? &type_int64 : &type_uint64);
	if (!check_number(checker, node->left)->is_bool)
		return node->left->type;
	/* A bool that is added to becomes an integer, or 5 would print as true. */
	if (node->left->kind == NODE_MAP)
		map_merge_value(checker, node->left, &type_int64);
	else
		variable_assign(checker, node->left, &type_int64, false);
	return check_number(checker, node->left);
}

static const struct type *check_builtin(struct checker *checker, struct node *node)
{
	const struct builtin *builtin = node->builtin;

	if (builtin->aggregation)
		checker_fail(checker, node, "%s() fills a map; write @name = %s(%s);", node->name,
			     node->name, node->left ? "..." : "");
	check_is_allowed(checker, node);
	return builtin->check ? builtin->check(checker, node) : builtin->type;
}

/* An enum's value has the sign and the size of any other constant. */
static const struct type *check_integer(struct checker *checker, const struct node *node)
{
	struct type *type;

	if (checker->script->follows_0_27 && node->number > INT64_MAX && node->is_numeral)
		return &type_uint64;
	if (!node->named_type || node->named_type->is_bool)
		return node->named_type ?: &type_int64;
	type = type_copy(checker->source, &type_int64);
	type->enumeration = node->named_type->enumeration;
	return type;
}

static const struct type *find_type(struct checker *checker, struct node *node)
{
	switch (node->kind) {
	case NODE_INTEGER:
		return check_integer(checker, node);
	case NODE_BLOCK:
		return checker->check_braces(checker, node);
	case NODE_FLOAT:
		return &type_double;
	case NODE_STRING:
		if (node->is_parameter && !checker->script->follows_0_27)
			checker_fail(checker, node,
				     "`%s` is not a number; use str() on this parameter",
				     node->name);
		return type_new(checker->source, FORM_STRING, strlen(node->name) + 1);
	case NODE_BUILTIN:
		return check_builtin(checker, node);
	case NODE_ARGUMENT:
		return check_raw_argument(checker, node, false);
	case NODE_DECLARED_ARGUMENT:
		if (!checker->instance->type->check_named_argument)
			checker_fail_no_arguments(checker, node);
		return checker->instance->type->check_named_argument(checker, node);
	case NODE_VARIABLE:
		return variable_read(checker, node);
	case NODE_MAP:
		check_map_key(checker, node);
		return map_entry_type(checker, node);
	case NODE_TUPLE:
		return check_tuple(checker, node);
	case NODE_UNARY:
		return check_unary(checker, node);
	case NODE_BINARY:
		return check_binary(checker, node);
	case NODE_CHOICE:
		return check_choice(checker, node);
	case NODE_CAST:
		return check_cast(checker, node);
	case NODE_SIZEOF:
		return node->builtin ? check_builtin(checker, node) : check_sizeof(checker, node);
	case NODE_DEREFERENCE:
		check_is_live(checker, node, "the memory that a pointer points at");
		check_value(checker, node->left);
		return take_part(checker, node,
				 (struct field){ .type = pointed_type(checker, node) });
	case NODE_INDEX:
		return check_index(checker, node);
	case NODE_FIELD:
		return check_field(checker, node);
	default:
		return check_update(checker, node);
	}
}

/* That of the address which the value is computed from, or read through. */
static enum pointer_space inherited_space(const struct node *node)
{
	if (node->kind == NODE_BINARY && !operator_compares(node->operation))
		return node->left->type->space ?: node->right->type->space;
	return node->kind == NODE_CAST || node->kind == NODE_DEREFERENCE ||
			       node->kind == NODE_INDEX || node->kind == NODE_FIELD
		       ? node->left->type->space
		       : SPACE_OF_PROBE;
}

const struct type *check_expression(struct checker *checker, struct node *node)
{
	const struct type *type = find_type(checker, node);

	return node->type =
		       type_in_space(checker->source, type, type->space ?: inherited_space(node));
}
