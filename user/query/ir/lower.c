/* Statements and blocks. */
#include "query/ir/lowering.h"

static void lower_statements(struct lowering *lowering, const struct node *first);

void lower_leave(struct lowering *lowering)
{
	if (!lowering->next_turn) {
		ir_jump(lowering, OP_JUMP, constant(0), lowering->end);
		return;
	}
	ir_move(lowering, lowering->is_leaving, constant(1));
	ir_add(lowering, (struct instruction){ OP_BREAK });
}

static void lower_assignment(struct lowering *lowering, const struct node *node)
{
	const struct node *target = node->left;
	const struct map *map = target->map;
	uint32_t value;

	if (!map) {
		const struct type *type = target->variable->type;

		/* By way of a copy, as the new value may be made from the old one. */
		ir_convert(lowering, target->variable->slot, type,
			   lower_to_slot(lowering, node->right, type), type);
	} else if (map->aggregation) {
		lower_aggregation(lowering, target, node->right);
	} else {
		value = lower_to_slot(lowering, node->right, map->value);
		ir_add(lowering,
		       (struct instruction){ OP_MAP_SET, 0, in_slot(lower_key(lowering, target)),
					     in_slot(value), .map = map });
	}
}

static void lower_if(struct lowering *lowering, const struct node *node)
{
	const uint32_t otherwise = ir_new_label(lowering), done = ir_new_label(lowering);
	const uint32_t mark = lowering->top;

	ir_jump(lowering, OP_JUMP_UNLESS, lower_word(lowering, node->condition), otherwise);
	lowering->top = mark;
	lower_statements(lowering, node->body);
	if (node->right)
		ir_jump(lowering, OP_JUMP, constant(0), done);
	ir_place(lowering, otherwise);
	lower_statements(lowering, node->right);
	ir_place(lowering, done);
}

void lower_break_unless(struct lowering *lowering, struct term condition)
{
	const uint32_t stay = ir_new_label(lowering);

	ir_jump(lowering, OP_JUMP_IF, condition, stay);
	ir_add(lowering, (struct instruction){ OP_BREAK });
	ir_place(lowering, stay);
}

static void spend_turn(struct lowering *lowering)
{
	const uint32_t has_some = ir_new_label(lowering), turns = lowering->turns;

	ir_jump(lowering, OP_JUMP_IF, in_slot(turns), has_some);
	ir_add(lowering, (struct instruction){ OP_FAULT, .size = FAULT_TURNS });
	lower_leave(lowering);
	ir_place(lowering, has_some);
	ir_add(lowering, (struct instruction){ OP_SUBTRACT, turns, in_slot(turns), constant(1) });
}

static void start_map_loop(struct lowering *lowering, const struct node *node, uint32_t end)
{
	const struct map *map = node->left->map;
	const struct variable *variable = node->condition->variable;
	const struct field *fields = variable->type->fields;
	const uint32_t size = map_key_size(map) + map_value_size(map);
	const uint32_t key = ir_allocate(lowering, size), value = key + map_key_size(map);

	ir_add(lowering,
	       (struct instruction){ OP_MAP_LOOP, key, .size = size, .label = end, .map = map });
	ir_convert(lowering, variable->slot, fields[0].type, key, map->key);
	if (map->aggregation)
		ir_move(lowering, variable->slot + fields[1].offset,
			lower_aggregate_value(lowering, map, value));
	else
		ir_convert(lowering, variable->slot + fields[1].offset, fields[1].type, value,
			   map->value);
}

static void start_counted_loop(struct lowering *lowering, const struct node *node, uint32_t end)
{
	const uint32_t next = ir_allocate(lowering, 2 * WORD), limit = next + WORD;

	if (node->kind == NODE_FOR_RANGE) {
		lower_into(lowering, node->left, next, &type_int64);
		lower_into(lowering, node->right, limit, &type_int64);
	}
	ir_add(lowering,
	       (struct instruction){ OP_LOOP, .size = QUERY_MAX_TURNS + 1, .label = end });
	if (node->kind == NODE_WHILE) {
		lower_break_unless(lowering, lower_word(lowering, node->condition));
		return;
	}
	lower_break_unless(lowering,
			   ir_compute(lowering, OP_LESS_SIGNED, in_slot(next), in_slot(limit)));
	ir_move(lowering, node->condition->variable->slot, in_slot(next));
	ir_add(lowering, (struct instruction){ OP_ADD, next, in_slot(next), constant(1) });
}

static void lower_loop(struct lowering *lowering, const struct node *node)
{
	const uint32_t outer = lowering->next_turn, stays = ir_new_label(lowering);
	const uint32_t end = ir_new_label(lowering);

	lowering->next_turn = ir_new_label(lowering);
	if (node->kind == NODE_FOR_MAP)
		start_map_loop(lowering, node, end);
	else
		start_counted_loop(lowering, node, end);
	spend_turn(lowering);
	lower_statements(lowering, node->body);
	ir_place(lowering, lowering->next_turn);
	ir_place(lowering, end);
	lowering->next_turn = outer;
	ir_jump(lowering, OP_JUMP_UNLESS, in_slot(lowering->is_leaving), stays);
	lower_leave(lowering);
	ir_place(lowering, stays);
}

static bool mentions(const struct node *node, const struct map *map)
{
	if (node->map == map || node->function == FUNCTION_EXIT ||
	    (node->kind >= NODE_BREAK && node->kind <= NODE_RETURN))
		return true;
	for (size_t i = 0; i < 4; i++) {
		const struct node *const children[] = { node->condition, node->left, node->right,
							node->body };

		for (const struct node *child = children[i]; child; child = child->next) {
			if (mentions(child, map))
				return true;
		}
	}
	return false;
}

/*
 * The clear() or zero() that is sure to be the next use of the map that `node` prints. The two are
 * then done in one step, so that no update falls between them.
 */
static const struct node *find_emptying(const struct node *node)
{
	const struct map *map =
		node->function == FUNCTION_PRINT && !node->left->left ? node->left->map : NULL;
	const struct node *next = map ? node->next : NULL;

	while (next && !mentions(next, map))
		next = next->next;
	return next && (next->function == FUNCTION_CLEAR || next->function == FUNCTION_ZERO) ? next
											     : NULL;
}

static void lower_statement(struct lowering *lowering, const struct node *node)
{
	switch (node->kind) {
	case NODE_ASSIGN:
		lower_assignment(lowering, node);
		break;
	case NODE_IF:
		lower_if(lowering, node);
		break;
	case NODE_UNROLL:
		/*
		 * The label counts towards the limit on length, which ends nests of empty ones too.
		 */
		for (uint64_t i = 0; i < node->number; i++) {
			ir_place(lowering, ir_new_label(lowering));
			lower_statements(lowering, node->body);
		}
		break;
	case NODE_WHILE:
	case NODE_FOR_RANGE:
	case NODE_FOR_MAP:
		lower_loop(lowering, node);
		break;
	case NODE_BREAK:
		ir_add(lowering, (struct instruction){ OP_BREAK });
		break;
	case NODE_CONTINUE:
		ir_jump(lowering, OP_JUMP, constant(0), lowering->next_turn);
		break;
	case NODE_RETURN:
		lower_leave(lowering);
		break;
	default:
		lower_effects(lowering, node);
	}
}

static void lower_statements(struct lowering *lowering, const struct node *first)
{
	const uint32_t mark = lowering->top;
	uint64_t is_emptied[QUERY_MAX_OWN_MAPS / 64] = { 0 };

	for (const struct node *node = first; node; node = node->next, lowering->top = mark) {
		const struct node *emptying = find_emptying(node);
		const bool empties =
			node->function == FUNCTION_CLEAR || node->function == FUNCTION_ZERO;
		const uint32_t index = emptying || empties ? node->left->map->index : 0;
		const uint64_t bit = UINT64_C(1) << index % 64;

		lowering->at = node->at;
		if (emptying) {
			lower_print_map(lowering, node, emptying->function);
			is_emptied[index / 64] |= bit;
		} else if (empties && (is_emptied[index / 64] & bit)) {
			is_emptied[index / 64] &= ~bit;
		} else {
			lower_statement(lowering, node);
		}
	}
}

static bool has_loop(const struct node *node)
{
	for (; node; node = node->next) {
		if ((node->kind >= NODE_WHILE && node->kind <= NODE_FOR_MAP) ||
		    has_loop(node->body) || (node->kind == NODE_IF && has_loop(node->right)))
			return true;
	}
	return false;
}

void lower_block(struct lowering *lowering, const struct block *block)
{
	const uint32_t mark = lowering->top;

	lowering->at = block->at;
	lowering->end = ir_new_label(lowering);
	if (block->predicate)
		ir_jump(lowering, OP_JUMP_UNLESS, lower_word(lowering, block->predicate),
			lowering->end);
	lowering->top = mark;
	for (struct variable *variable = block->variables; variable; variable = variable->next)
		variable->slot = ir_allocate(lowering, variable->type->size);
	ir_zero(lowering, mark, lowering->top - mark);
	if (has_loop(block->body)) {
		lowering->turns = ir_allocate(lowering, WORD);
		lowering->is_leaving = ir_allocate(lowering, WORD);
		ir_move(lowering, lowering->turns, constant(QUERY_MAX_TURNS));
		ir_move(lowering, lowering->is_leaving, constant(0));
	}
	lower_statements(lowering, block->body);
	ir_place(lowering, lowering->end);
	lowering->top = mark;
}

static void resolve_labels(const struct lowering *lowering)
{
	struct routine *routine = lowering->routine;
	uint32_t *places = memory_zeroed(lowering->label_count + 1, sizeof(*places));

	vector_for_each(instruction, &routine->instructions) {
		if (instruction->opcode == OP_LABEL)
			places[instruction->label] = instruction - routine->instructions.items;
	}
	vector_for_each(instruction, &routine->instructions)
		instruction->label = places[instruction->label];
	free(places);
}

static void lower_all(void *context)
{
	struct lowering *lowering = context;
	uint32_t inputs = lower_span_inputs(lowering);

	for (size_t i = 0; i < lowering->instance_count; i++) {
		check_instance(lowering->script, &lowering->instances[i]);
		inputs |= lowering->instances[i].block->inputs;
	}
	for (unsigned int i = 0; i < INPUT_COUNT; i++) {
		if (inputs & UINT32_C(1) << i)
			lowering->routine->inputs[i] =
				ir_allocate(lowering, i >= INPUT_PROBE ? NAME_SIZE : WORD);
	}
	for (size_t i = 0; i < lowering->instance_count; i++)
		lower_block(lowering, lowering->instances[i].block);
	lower_span_duties(lowering);
	resolve_labels(lowering);
}

bool lower_routine(struct script *script, const struct routine_request *request,
		   action_vector *actions, struct routine *routine)
{
	struct lowering lowering = { script,
				     routine,
				     actions,
				     request->instances,
				     request->instance_count,
				     request->duties,
				     request->site,
				     request->at,
				     FRAME_RESERVED };

	*routine = (struct routine){ .frame_size = FRAME_RESERVED, .at = request->at };
	return source_try(&script->source, lower_all, &lowering);
}
