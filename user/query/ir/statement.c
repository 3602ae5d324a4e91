#include "query/ir/statement.h"

#include "query/ir/expression.h"
#include "query/ir/numbers.h"

static void lower_statements(struct lowering *lowering, const struct node *first);

static void lower_aggregation(struct lowering *lowering, const struct node *entry,
			      const struct node *call)
{
	const struct map *map = entry->map;
	struct instruction update = { OP_MAP_ADD, ir_allocate(lowering->ir, WORD), .map = map };

	update.b = call->left ? lower_word(lowering, call->left) : constant(1);
	if (map_is_histogram(map)) {
		update.c = number_bucket(lowering->ir, map, update.b);
		update.b = constant(1);
	} else if (map_keeps_extreme(map)) {
		update.opcode = OP_MAP_RAISE;
		update.b =
			ir_compute(lowering->ir, OP_XOR, update.b, constant(map_extreme_mask(map)));
	}
	update.a = in_slot(lower_key(lowering, entry));
	ir_add(lowering->ir, update);
}

static void lower_assignment(struct lowering *lowering, const struct node *node)
{
	const struct node *target = node->left;
	const struct map *map = target->map;
	uint32_t value;

	if (!map) {
		const struct type *type = target->variable->type;

		/* Through a temporary, as the new value may be made from the old one. */
		ir_convert(lowering->ir, target->variable->slot, type,
			   lower_to_slot(lowering, node->right, type), type);
	} else if (map->aggregation) {
		lower_aggregation(lowering, target, node->right);
	} else {
		value = lower_to_slot(lowering, node->right, map->value);
		ir_add(lowering->ir,
		       (struct instruction){ OP_MAP_SET, 0, in_slot(lower_key(lowering, target)),
					     in_slot(value), .map = map });
	}
}

static void lower_if(struct lowering *lowering, const struct node *node)
{
	const uint32_t otherwise = ir_new_label(lowering->ir), done = ir_new_label(lowering->ir);
	const uint32_t mark = lowering->ir->top;

	ir_jump(lowering->ir, OP_JUMP_UNLESS, lower_word(lowering, node->condition), otherwise);
	lowering->ir->top = mark;
	lower_statements(lowering, node->body);
	if (node->right)
		ir_jump(lowering->ir, OP_JUMP, constant(0), done);
	ir_place(lowering->ir, otherwise);
	lower_statements(lowering, node->right);
	ir_place(lowering->ir, done);
}

/* Leaves the block once its loops have used up QUERY_MAX_TURNS. */
static void spend_turn(struct lowering *lowering)
{
	const uint32_t has_some = ir_new_label(lowering->ir), turns = lowering->turns;

	ir_jump(lowering->ir, OP_JUMP_IF, in_slot(turns), has_some);
	ir_count_fault(lowering->ir, FAULT_TURNS);
	lower_leave(lowering);
	ir_place(lowering->ir, has_some);
	ir_add(lowering->ir,
	       (struct instruction){ OP_SUBTRACT, turns, in_slot(turns), constant(1) });
}

static void start_map_loop(struct lowering *lowering, const struct node *node, uint32_t end)
{
	const struct map *map = node->left->map;
	const struct variable *variable = node->condition->variable;
	const struct field *fields = variable->type->fields;
	const uint32_t size = map_key_size(map) + map_value_size(map);
	const uint32_t key = ir_allocate(lowering->ir, size), value = key + map_key_size(map);

	ir_add(lowering->ir,
	       (struct instruction){ OP_MAP_LOOP, key, .size = size, .label = end, .map = map });
	ir_convert(lowering->ir, variable->slot, fields[0].type, key, map->key);
	if (map->aggregation)
		ir_move(lowering->ir, variable->slot + fields[1].offset,
			number_aggregate(lowering->ir, map, value));
	else
		ir_convert(lowering->ir, variable->slot + fields[1].offset, fields[1].type, value,
			   map->value);
}

static void start_counted_loop(struct lowering *lowering, const struct node *node, uint32_t end)
{
	const uint32_t next = ir_allocate(lowering->ir, 2 * WORD), limit = next + WORD;

	if (node->kind == NODE_FOR_RANGE) {
		lower_into(lowering, node->left, next, &type_int64);
		lower_into(lowering, node->right, limit, &type_int64);
	}
	ir_add(lowering->ir,
	       (struct instruction){ OP_LOOP, .size = QUERY_MAX_TURNS + 1, .label = end });
	if (node->kind == NODE_WHILE) {
		ir_break_unless(lowering->ir, lower_word(lowering, node->condition));
		return;
	}
	ir_break_unless(lowering->ir,
			ir_compute(lowering->ir, OP_LESS_SIGNED, in_slot(next), in_slot(limit)));
	ir_move(lowering->ir, node->condition->variable->slot, in_slot(next));
	ir_add(lowering->ir, (struct instruction){ OP_ADD, next, in_slot(next), constant(1) });
}

static void lower_loop(struct lowering *lowering, const struct node *node)
{
	const uint32_t outer = lowering->next_turn, stays = ir_new_label(lowering->ir);
	const uint32_t end = ir_new_label(lowering->ir);

	lowering->next_turn = ir_new_label(lowering->ir);
	if (node->kind == NODE_FOR_MAP)
		start_map_loop(lowering, node, end);
	else
		start_counted_loop(lowering, node, end);
	spend_turn(lowering);
	lower_statements(lowering, node->body);
	ir_place(lowering->ir, lowering->next_turn);
	ir_place(lowering->ir, end);
	lowering->next_turn = outer;
	ir_jump(lowering->ir, OP_JUMP_UNLESS, in_slot(lowering->is_leaving), stays);
	lower_leave(lowering);
	ir_place(lowering->ir, stays);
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
		/* The label counts towards the limit on length, so empty bodies reach it too. */
		for (uint64_t i = 0; i < node->number; i++) {
			ir_place(lowering->ir, ir_new_label(lowering->ir));
			lower_statements(lowering, node->body);
		}
		break;
	case NODE_WHILE:
	case NODE_FOR_RANGE:
	case NODE_FOR_MAP:
		lower_loop(lowering, node);
		break;
	case NODE_BREAK:
		ir_add(lowering->ir, (struct instruction){ OP_BREAK });
		break;
	case NODE_CONTINUE:
		ir_jump(lowering->ir, OP_JUMP, constant(0), lowering->next_turn);
		break;
	case NODE_RETURN:
		lower_leave(lowering);
		break;
	default:
		lower_to_slot(lowering, node, node->type);
	}
}

static void lower_statements(struct lowering *lowering, const struct node *first)
{
	const uint32_t mark = lowering->ir->top;

	for (const struct node *node = first; node; node = node->next, lowering->ir->top = mark) {
		lowering->ir->at = node->at;
		lower_statement(lowering, node);
	}
}

static bool has_loop(const struct node *node)
{
	for (; node; node = node->next) {
		if (node_is_loop(node) || has_loop(node->body) ||
		    (node->kind == NODE_IF && has_loop(node->right)))
			return true;
	}
	return false;
}

void lower_block(struct lowering *lowering, const struct block *block)
{
	const uint32_t mark = lowering->ir->top;

	lowering->ir->at = block->at;
	lowering->end = ir_new_label(lowering->ir);
	if (block->predicate)
		ir_jump(lowering->ir, OP_JUMP_UNLESS, lower_word(lowering, block->predicate),
			lowering->end);
	lowering->ir->top = mark;
	for (struct variable *variable = block->variables; variable; variable = variable->next)
		variable->slot = ir_allocate(lowering->ir, variable->type->size);
	ir_zero(lowering->ir, mark, lowering->ir->top - mark);
	if (has_loop(block->body)) {
		lowering->turns = ir_allocate(lowering->ir, WORD);
		lowering->is_leaving = ir_allocate(lowering->ir, WORD);
		ir_move(lowering->ir, lowering->turns, constant(QUERY_MAX_TURNS));
		ir_move(lowering->ir, lowering->is_leaving, constant(0));
	}
	lower_statements(lowering, block->body);
	ir_place(lowering->ir, lowering->end);
	lowering->ir->top = mark;
}
