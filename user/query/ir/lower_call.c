/* Aggregations and the other functions. Output is a message to the tracer, which formats it. */
#include "query/ir/lowering.h"

uint32_t lower_key(struct lowering *lowering, const struct node *entry)
{
	uint32_t slot;

	if (entry->left)
		return lower_to_slot(lowering, entry->left, entry->map->key);
	slot = ir_allocate(lowering, WORD);
	ir_move(lowering, slot, constant(0));
	return slot;
}

struct term lower_aggregate_value(struct lowering *lowering, const struct map *map, uint32_t slot)
{
	const struct term updates = in_slot(slot + WORD);
	struct term extreme;

	if (!map_counts_updates(map))
		return in_slot(slot);
	if (map->aggregation == FUNCTION_AVG)
		return number_divide(lowering, OP_DIVIDE, in_slot(slot), updates,
				     type_orders_signed(map->value));
	extreme = ir_compute(lowering, OP_XOR, in_slot(slot), constant(map_extreme_mask(map)));
	return ir_select(lowering, ir_not(lowering, updates), constant(0), extreme);
}

void lower_aggregation(struct lowering *lowering, const struct node *entry, const struct node *call)
{
	const struct map *map = entry->map;
	struct instruction update = { OP_MAP_ADD, ir_allocate(lowering, WORD), .map = map };

	update.b = call->left ? lower_word(lowering, call->left) : constant(1);
	if (map->aggregation >= FUNCTION_HIST) {
		update.c = number_bucket(lowering, map, update.b);
		update.b = constant(1);
	} else if (map->aggregation == FUNCTION_MIN || map->aggregation == FUNCTION_MAX) {
		update.opcode = OP_MAP_RAISE;
		update.b = ir_compute(lowering, OP_XOR, update.b, constant(map_extreme_mask(map)));
	}
	update.a = in_slot(lower_key(lowering, entry));
	ir_add(lowering, update);
}

/* A time, a pid or nothing goes first, as `builtin` says, and then the values from `first` on. */
static void send(struct lowering *lowering, struct action action, const enum builtin *builtin,
		 const struct node *first)
{
	struct source *source = &lowering->script->source;
	uint32_t count = builtin != NULL, message;
	struct field *fields;

	for (const struct node *value = first; value; value = value->next)
		count++;
	fields = source_allocate(source, count, sizeof(*fields));
	count = 0;
	if (builtin)
		fields[count++].type = &type_uint64;
	for (const struct node *value = first; value; value = value->next) {
		action.literals |= (uint64_t)(value->kind == NODE_STRING) << count;
		fields[count++].type = value->type;
	}
	action.arguments = type_tuple(source, fields, count);
	message = ir_allocate(lowering, WORD + action.arguments->size);
	ir_move(lowering, message, constant(lowering->actions->count));
	vector_push(lowering->actions, action);
	if (builtin) {
		ir_move(lowering, message + WORD, ir_builtin(lowering, *builtin));
		fields++;
	}
	for (const struct node *value = first; value; value = value->next, fields++)
		lower_into(lowering, value, message + WORD + fields->offset, fields->type);
	ir_add(lowering, (struct instruction){ OP_SEND, .a = in_slot(message),
					       .size = WORD + action.arguments->size });
}

void lower_print_map(struct lowering *lowering, const struct node *call, enum function then)
{
	send(lowering, (struct action){ FUNCTION_PRINT, .map = call->left->map, .then = then },
	     NULL, call->left->next);
}

static void lower_output(struct lowering *lowering, const struct node *call)
{
	const struct node *first = call->left;
	struct action action = { call->function };

	switch (call->function) {
	case FUNCTION_PRINTF:
		action.format = first->name;
		send(lowering, action, NULL, first->next);
		break;
	case FUNCTION_TIME:
		action.format = first ? first->name : "%H:%M:%S\n";
		send(lowering, action, &(enum builtin){ BUILTIN_NSECS }, NULL);
		break;
	case FUNCTION_SNAP:
		send(lowering, action, &(enum builtin){ BUILTIN_PID }, NULL);
		break;
	case FUNCTION_CLEAR:
	case FUNCTION_ZERO:
		action.map = first->map;
		send(lowering, action, NULL, NULL);
		break;
	case FUNCTION_EXIT:
		ir_add(lowering,
		       (struct instruction){ OP_STOP,
					     .a = first ? lower_word(lowering, first) : constant(0),
					     .size = first != NULL });
		lower_leave(lowering);
		break;
	default:
		if (first->kind == NODE_MAP && !first->left)
			lower_print_map(lowering, call, FUNCTION_NONE);
		else
			send(lowering, action, NULL, first);
	}
}

static void lower_len(struct lowering *lowering, const struct map *map, uint32_t to)
{
	const uint32_t end = ir_new_label(lowering);

	ir_move(lowering, to, constant(0));
	ir_add(lowering, (struct instruction){ OP_MAP_LOOP, .label = end, .map = map });
	ir_add(lowering, (struct instruction){ OP_ADD, to, in_slot(to), constant(1) });
	ir_place(lowering, end);
}

static void lower_entries(struct lowering *lowering, const struct node *call, uint32_t to)
{
	const enum opcode opcode = call->function == FUNCTION_HAS_KEY ? OP_MAP_GET : OP_MAP_DELETE;

	for (const struct node *entry = call->left; entry; entry = entry->next)
		ir_add(lowering,
		       (struct instruction){ opcode, to, in_slot(lower_key(lowering, entry)),
					     .second = to, .map = entry->map });
}

void lower_call(struct lowering *lowering, const struct node *call, uint32_t to)
{
	switch (call->function) {
	case FUNCTION_STRFTIME:
		ir_move(lowering, to, lower_word(lowering, call->left->next));
		ir_move(lowering, to + WORD, constant(call->number));
		break;
	case FUNCTION_STR:
		lower_str(lowering, call, to);
		break;
	case FUNCTION_BUF:
		lower_buf(lowering, call, to);
		break;
	case FUNCTION_STRNCMP:
		ir_move(lowering, to, lower_strncmp(lowering, call));
		break;
	case FUNCTION_STRCONTAINS:
		ir_move(lowering, to, lower_strcontains(lowering, call));
		break;
	case FUNCTION_USYM:
	case FUNCTION_USTACK:
		ir_add(lowering, (struct instruction){ OP_BUILTIN, to, .size = BUILTIN_PID });
		if (call->function == FUNCTION_USYM)
			ir_move(lowering, to + WORD, lower_word(lowering, call->left));
		else
			ir_add(lowering, (struct instruction){ OP_STACK, to + WORD,
							       .size = call->type->size - WORD });
		break;
	case FUNCTION_UPTR:
		ir_move(lowering, to, lower_word(lowering, call->left));
		break;
	case FUNCTION_DELETE:
	case FUNCTION_HAS_KEY:
		lower_entries(lowering, call, to);
		break;
	case FUNCTION_LEN:
		lower_len(lowering, call->left->map, to);
		break;
	default:
		lower_output(lowering, call);
	}
}
