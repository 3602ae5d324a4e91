#include "query/ir/lowering.h"

static const enum opcode arithmetic[] = {
	[OPERATOR_ADD] = OP_ADD,
	[OPERATOR_SUBTRACT] = OP_SUBTRACT,
	[OPERATOR_MULTIPLY] = OP_MULTIPLY,
	[OPERATOR_DIVIDE] = OP_DIVIDE,
	[OPERATOR_REMAINDER] = OP_REMAINDER,
	[OPERATOR_BIT_AND] = OP_AND,
	[OPERATOR_BIT_OR] = OP_OR,
	[OPERATOR_BIT_XOR] = OP_XOR,
	[OPERATOR_SHIFT_LEFT] = OP_SHIFT_LEFT,
	[OPERATOR_SHIFT_RIGHT] = OP_SHIFT_RIGHT,
};

static void lower_exactly(struct lowering *lowering, const struct node *node, uint32_t to);

/* A number that is added to a pointer counts its elements. */
static struct term scale(struct lowering *lowering, enum operator_kind operation, struct term value,
			 const struct type *own, const struct type *other)
{
	if (operation > OPERATOR_SUBTRACT || own->form == FORM_POINTER ||
	    other->form != FORM_POINTER || !other->element->size)
		return value;
	return ir_compute(lowering, OP_MULTIPLY, value, constant(other->element->size));
}

static struct term calculate(struct lowering *lowering, const struct node *node, struct term a,
			     struct term b)
{
	const struct type *left = node->left->type, *right = node->right->type;
	const enum opcode opcode = arithmetic[node->operation];

	if (opcode == OP_DIVIDE || opcode == OP_REMAINDER)
		return number_divide(lowering, opcode, a, b, left->is_signed && right->is_signed);
	if (opcode == OP_ADD)
		a = scale(lowering, node->operation, a, left, right);
	return ir_compute(lowering, opcode, a, scale(lowering, node->operation, b, right, left));
}

static bool has_update(const struct node *node)
{
	for (; node; node = node->next) {
		if (node->kind == NODE_UPDATE || has_update(node->condition) ||
		    has_update(node->left) || has_update(node->right))
			return true;
	}
	return false;
}

/* Copied, if what comes next could change the variable that it is in. */
static struct term lower_left(struct lowering *lowering, const struct node *node)
{
	const struct term value = lower_word(lowering, node->left);

	return has_update(node->right) ? ir_compute(lowering, OP_MOVE, value, constant(0)) : value;
}

static struct term as_float(struct lowering *lowering, struct term value, const struct type *type)
{
	return type->form == FORM_FLOAT ? value
					: float_from_integer(lowering, value, type->is_signed);
}

static struct term differ(struct lowering *lowering, const struct node *node)
{
	const struct type *type = node->named_type;
	struct node left = *node->left;
	uint32_t a, b, to;

	if (type->form == FORM_STRING) {
		left.next = node->right;
		return lower_strncmp(lowering, &(struct node){ .left = &left });
	}
	a = lower_to_slot(lowering, node->left, type);
	b = lower_to_slot(lowering, node->right, type);
	to = ir_allocate(lowering, WORD);
	ir_add(lowering, (struct instruction){ OP_DIFFER, to, in_slot(a), in_slot(b),
					       .size = type_storage(type) });
	return in_slot(to);
}

static struct term lower_comparison(struct lowering *lowering, const struct node *node)
{
	const struct type *left = node->left->type, *right = node->right->type;
	struct term a, b;

	if (!type_is_word(left))
		return number_compare(lowering, node->operation, differ(lowering, node),
				      constant(0), false);
	a = lower_left(lowering, node);
	b = lower_word(lowering, node->right);
	if (left->form != FORM_FLOAT && right->form != FORM_FLOAT)
		return number_compare(lowering, node->operation, a, b,
				      left->is_signed && right->is_signed);
	a = as_float(lowering, a, left);
	return float_compare(lowering, node->operation, a, as_float(lowering, b, right));
}

static struct term lower_logic(struct lowering *lowering, const struct node *node)
{
	const bool is_or = node->operation == OPERATOR_OR;
	const uint32_t to = ir_allocate(lowering, WORD), done = ir_new_label(lowering);
	struct term right;

	ir_move(lowering, to, constant(is_or));
	ir_jump(lowering, is_or ? OP_JUMP_IF : OP_JUMP_UNLESS, lower_word(lowering, node->left),
		done);
	right = lower_word(lowering, node->right);
	ir_add(lowering, (struct instruction){ OP_NOT_EQUAL, to, right, constant(0) });
	ir_place(lowering, done);
	return in_slot(to);
}

static struct term lower_binary(struct lowering *lowering, const struct node *node)
{
	struct term left;

	if (operator_compares(node->operation))
		return lower_comparison(lowering, node);
	if (node->operation >= OPERATOR_AND)
		return lower_logic(lowering, node);
	left = lower_left(lowering, node);
	return calculate(lowering, node, left, lower_word(lowering, node->right));
}

static struct term lower_unary(struct lowering *lowering, const struct node *node)
{
	const struct term value = lower_word(lowering, node->left);

	if (node->operation == OPERATOR_NOT)
		return ir_not(lowering, value);
	if (node->operation == OPERATOR_COMPLEMENT)
		return ir_compute(lowering, OP_XOR, value, constant(UINT64_MAX));
	if (node->type->form == FORM_FLOAT)
		return ir_compute(lowering, OP_XOR, value, constant(UINT64_C(1) << 63));
	return ir_compute(lowering, OP_SUBTRACT, constant(0), value);
}

static struct term lower_cast(struct lowering *lowering, const struct node *node)
{
	const struct type *type = node->type;
	struct term value = lower_word(lowering, node->left);

	if (node->left->type->form == FORM_FLOAT)
		value = float_to_integer(lowering, value, type->is_signed || type->size < WORD);
	return number_extend(lowering, value, 8 * type->size, type->is_signed);
}

static void get_entry(struct lowering *lowering, const struct map *map, uint32_t key, uint32_t to)
{
	ir_add(lowering,
	       (struct instruction){ OP_MAP_GET, to, in_slot(key), .size = map_value_size(map),
				     .second = ir_allocate(lowering, WORD), .map = map });
}

/* Adding to a map's entry is atomic, where bpftrace's can lose an update. */
static struct term lower_update(struct lowering *lowering, const struct node *node)
{
	const struct map *map = node->left->map;
	const struct term amount = lower_word(lowering, node->right);
	const uint32_t old = ir_allocate(lowering, WORD), updated = ir_allocate(lowering, WORD);
	const uint32_t key = map ? lower_key(lowering, node->left) : 0;
	const bool is_atomic = map && node->operation <= OPERATOR_SUBTRACT;

	if (is_atomic)
		ir_add(lowering,
		       (struct instruction){ OP_MAP_ADD, old, in_slot(key),
					     calculate(lowering, node, constant(0), amount),
					     .map = map });
	else if (map)
		get_entry(lowering, map, key, old);
	else
		ir_move(lowering, old, in_slot(node->left->variable->slot));
	ir_move(lowering, updated, calculate(lowering, node, in_slot(old), amount));
	if (!map)
		ir_move(lowering, node->left->variable->slot, in_slot(updated));
	else if (!is_atomic)
		ir_add(lowering, (struct instruction){ OP_MAP_SET, 0, in_slot(key),
						       in_slot(updated), .map = map });
	return in_slot(node->gives_old_value ? old : updated);
}

static struct term find_word(struct lowering *lowering, const struct node *node)
{
	uint32_t to;

	switch (node->kind) {
	case NODE_INTEGER:
	case NODE_FLOAT:
	case NODE_SIZEOF:
		return constant(node->number);
	case NODE_ARGUMENT:
		return in_slot(lowering->span
				       ? lowering->span + node->saved_at
				       : lowering->routine->inputs[INPUT_RAW + node->number]);
	case NODE_VARIABLE:
		return in_slot(node->variable->slot);
	case NODE_UNARY:
		return lower_unary(lowering, node);
	case NODE_BINARY:
		return lower_binary(lowering, node);
	case NODE_CAST:
		return lower_cast(lowering, node);
	case NODE_UPDATE:
		return lower_update(lowering, node);
	default:
		to = ir_allocate(lowering, WORD);
		lower_exactly(lowering, node, to);
		return in_slot(to);
	}
}

struct term lower_word(struct lowering *lowering, const struct node *node)
{
	const uint32_t mark = lowering->top;

	return ir_release(lowering, mark, find_word(lowering, node));
}

static enum input input_of(const struct lowering *lowering, enum builtin builtin)
{
	if (builtin == BUILTIN_PROBE)
		return lowering->is_saving ? INPUT_SPAN_NAME : INPUT_PROBE;
	return builtin == BUILTIN_FUNC ? INPUT_FUNCTION : INPUT_RETVAL;
}

static void lower_builtin(struct lowering *lowering, const struct node *node, uint32_t to)
{
	const uint32_t *inputs = lowering->routine->inputs;

	if (node->type->form == FORM_SYMBOL) {
		ir_add(lowering, (struct instruction){ OP_BUILTIN, to, .size = BUILTIN_PID });
		ir_add(lowering,
		       (struct instruction){ OP_BUILTIN, to + WORD, .size = BUILTIN_FUNC });
	} else if (node->builtin == BUILTIN_TEXT) {
		lower_text(lowering, to);
	} else if (node->builtin == BUILTIN_DURATION) {
		ir_move(lowering, to, in_slot(lowering->duration));
	} else if (node->builtin == BUILTIN_FAILED) {
		ir_move(lowering, to, constant(lowering->duties->fails));
	} else if (node->builtin >= BUILTIN_PROBE) {
		ir_convert(lowering, to, node->type, inputs[input_of(lowering, node->builtin)],
			   node->type);
	} else {
		ir_add(lowering, (struct instruction){ OP_BUILTIN, to, .size = node->builtin });
	}
}

static void lower_literal(struct lowering *lowering, const char *text, uint32_t to)
{
	const size_t length = strlen(text);

	for (size_t offset = 0; offset <= length; offset += WORD) {
		uint64_t word = 0;

		memcpy(&word, text + offset, length - offset < WORD ? length - offset : WORD);
		ir_move(lowering, to + offset, constant(word));
	}
}

static void lower_entry(struct lowering *lowering, const struct node *node, uint32_t to)
{
	const struct map *map = node->map;
	const uint32_t key = lower_key(lowering, node);
	const uint32_t stored = map->aggregation ? ir_allocate(lowering, map_value_size(map)) : to;

	get_entry(lowering, map, key, stored);
	if (map->aggregation)
		ir_move(lowering, to, lower_aggregate_value(lowering, map, stored));
}

static void lower_choice(struct lowering *lowering, const struct node *node, uint32_t to)
{
	const uint32_t otherwise = ir_new_label(lowering), done = ir_new_label(lowering);

	ir_jump(lowering, OP_JUMP_UNLESS, lower_word(lowering, node->condition), otherwise);
	lower_into(lowering, node->left, to, node->type);
	ir_jump(lowering, OP_JUMP, constant(0), done);
	ir_place(lowering, otherwise);
	lower_into(lowering, node->right, to, node->type);
	ir_place(lowering, done);
}

static void lower_exactly(struct lowering *lowering, const struct node *node, uint32_t to)
{
	if (lower_saved(lowering, node, to))
		return;
	switch (node->kind) {
	case NODE_STRING:
		lower_literal(lowering, node->name, to);
		break;
	case NODE_BUILTIN:
		lower_builtin(lowering, node, to);
		break;
	case NODE_DECLARED_ARGUMENT:
		lower_declared(lowering, node->number, to);
		break;
	case NODE_MAP:
		lower_entry(lowering, node, to);
		break;
	case NODE_CALL:
		lower_call(lowering, node, to);
		break;
	case NODE_CHOICE:
		lower_choice(lowering, node, to);
		break;
	case NODE_DEREFERENCE:
	case NODE_INDEX:
	case NODE_FIELD:
		lower_part(lowering, node, to);
		break;
	default:
		ir_move(lowering, to, lower_word(lowering, node));
	}
}

void lower_into(struct lowering *lowering, const struct node *node, uint32_t to,
		const struct type *type)
{
	const uint32_t mark = lowering->top;

	if (node->kind == NODE_TUPLE) {
		const struct field *field = type->fields;

		for (const struct node *member = node->left; member; member = member->next, field++)
			lower_into(lowering, member, to + field->offset, field->type);
	} else if (node->kind == NODE_VARIABLE) {
		ir_convert(lowering, to, type, node->variable->slot, node->variable->type);
	} else {
		const bool fits =
			node->type == type || (type->form != FORM_TUPLE &&
					       type_storage(node->type) <= type_storage(type));
		const uint32_t made = fits ? to : ir_allocate(lowering, node->type->size);

		lower_exactly(lowering, node, made);
		ir_convert(lowering, to, type, made, node->type);
	}
	lowering->top = mark;
}

uint32_t lower_to_slot(struct lowering *lowering, const struct node *node, const struct type *type)
{
	uint32_t slot;

	if (node->kind == NODE_VARIABLE && node->variable->type == type)
		return node->variable->slot;
	slot = ir_allocate(lowering, type->size);
	lower_into(lowering, node, slot, type);
	return slot;
}

void lower_effects(struct lowering *lowering, const struct node *node)
{
	lower_to_slot(lowering, node, node->type);
}
