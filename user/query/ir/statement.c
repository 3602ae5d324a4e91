#include "query/ir/statement.h"

#include "query/ir/expression.h"
#include "query/ir/numbers.h"

static void lower_statements(struct lowering *lowering, const struct node *first);

/* Intervals start at round times of the wall clock. */
static void lower_interval(struct lowering *lowering, const struct map *map, uint32_t to)
{
	const uint32_t offset = ir_allocate(lowering->ir, WORD);

	ir_add(lowering->ir,
	       (struct instruction){ OP_BUILTIN, to, .size = WORD,
				     .builtin = script_find_builtin(lowering->script, "nsecs") });
	ir_add(lowering->ir,
	       (struct instruction){ OP_CLOCK_OFFSET, offset, constant(INPUT_CLOCK_WALL) });
	ir_add(lowering->ir,
	       (struct instruction){ OP_DIVIDE, to,
				     ir_compute(lowering->ir, OP_ADD, in_slot(to), in_slot(offset)),
				     constant(map->interval) });
}

/* A percentile's value has no bucket for what is below 0, and the greatest in its place. */
static void update_percentile(struct ir_builder *ir, struct instruction count, struct term value)
{
	const uint32_t is_negative = ir_new_label(ir), done = ir_new_label(ir);

	ir_jump(ir, OP_JUMP_UNLESS, count.c, is_negative);
	ir_add(ir,
	       (struct instruction){ OP_MAP_RAISE, count.to, count.a, value, .map = count.map });
	ir_add(ir, count);
	ir_jump(ir, OP_JUMP, constant(0), done);
	ir_place(ir, is_negative);
	ir_count_fault(ir, FAULT_NEGATIVE);
	ir_place(ir, done);
}

static void lower_aggregation(struct lowering *lowering, const struct node *entry,
			      const struct node *call)
{
	const struct map *map = entry->map;
	struct instruction update = { OP_MAP_ADD, ir_allocate(lowering->ir, WORD), .map = map };
	const struct term value = call->left ? lower_word(lowering, call->left) : constant(1);

	update.b = value;
	if (map_is_histogram(map)) {
		update.c = number_bucket(lowering->ir, map, value);
		update.b = constant(1);
	} else if (map_keeps_extreme(map)) {
		update.opcode = OP_MAP_RAISE;
		update.b = ir_compute(lowering->ir, OP_XOR, value, constant(map_extreme_mask(map)));
	} else if (map->aggregation == AGGREGATION_LAST) {
		ir_move(lowering->ir, update.to, value);
		update = (struct instruction){ OP_MAP_SET, .b = in_slot(update.to), .map = map };
	}
	update.a = in_slot(lower_key(lowering, entry));
	if (map->is_series)
		lower_interval(lowering, map, update.a.number + map_key_size(map) - WORD);
	if (map->aggregation == AGGREGATION_PERCENTILE)
		update_percentile(lowering->ir, update, value);
	else
		ir_add(lowering->ir, update);
}

/* With no value, as after `let` alone, it becomes zero. */
static void set_variable(struct lowering *lowering, const struct variable *variable,
			 const struct node *value)
{
	const struct type *type = variable->type ?: &type_none;

	if (!value)
		ir_zero(lowering->ir, variable->slot, type_storage(type));
	else if (variable->is_fixed)
		ir_move(lowering->ir, variable->slot,
			number_cast(lowering->ir, lower_word(lowering, value), type));
	else /* through a temporary, as the new value may be made from the old one */
		ir_convert(lowering->ir, variable->slot, type, lower_to_slot(lowering, value, type),
			   type);
}

static void lower_assignment(struct lowering *lowering, const struct node *node)
{
	const struct node *target = node->left;
	const struct map *map = target->map;
	uint32_t value;

	if (!map) {
		set_variable(lowering, target->variable, node->right);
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
	case NODE_LET:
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

static bool is_braces(const struct node *node)
{
	return node->kind == NODE_BLOCK;
}

static void make_locals(struct lowering *lowering, const struct block *block)
{
	const uint32_t first = lowering->ir->top;

	for (struct variable *variable = block->variables; variable; variable = variable->next)
		variable->slot =
			ir_allocate(lowering->ir, variable->type ? variable->type->size : 0);
	ir_zero(lowering->ir, first, lowering->ir->top - first);
	if (nodes_contain(block->body, node_is_loop) ||
	    nodes_contain(block->predicate, node_is_loop)) {
		lowering->turns = ir_allocate(lowering->ir, WORD);
		lowering->is_leaving = ir_allocate(lowering->ir, WORD);
		ir_move(lowering->ir, lowering->turns, constant(QUERY_MAX_TURNS));
		ir_move(lowering->ir, lowering->is_leaving, constant(0));
	}
}

void lower_block(struct lowering *lowering, const struct block *block)
{
	const bool has_early_locals = nodes_contain(block->predicate, is_braces);
	const uint32_t mark = lowering->ir->top;

	lowering->lower_statements = lower_statements;
	lowering->ir->at = block->at;
	lowering->end = ir_new_label(lowering->ir);
	if (has_early_locals)
		make_locals(lowering, block);
	if (block->predicate)
		ir_jump(lowering->ir, OP_JUMP_UNLESS, lower_word(lowering, block->predicate),
			lowering->end);
	if (!has_early_locals) {
		lowering->ir->top = mark;
		make_locals(lowering, block);
	}
	lower_statements(lowering, block->body);
	ir_place(lowering->ir, lowering->end);
	lowering->ir->top = mark;
}
