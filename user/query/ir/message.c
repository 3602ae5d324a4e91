#include "query/ir/message.h"

#include "query/ir/expression.h"

uint32_t message_start(struct lowering *lowering, const struct action *action)
{
	const uint32_t message = ir_allocate(lowering->ir, WORD + action->arguments->size);

	ir_move(lowering->ir, message, constant(lowering->actions->count));
	vector_push(lowering->actions, *action);
	return message;
}

void message_send(struct lowering *lowering, const struct action *action, uint32_t message)
{
	ir_add(lowering->ir, (struct instruction){ OP_SEND, .a = in_slot(message),
						   .size = WORD + action->arguments->size });
}

void lower_message(struct lowering *lowering, struct action action, const struct node *first)
{
	struct source *source = &lowering->script->source;
	uint32_t count = 0, message;
	struct field *fields;

	for (const struct node *value = first; value; value = value->next)
		count++;
	fields = source_allocate(source, count, sizeof(*fields));
	count = 0;
	for (const struct node *value = first; value; value = value->next) {
		action.literals |= (uint64_t)(value->kind == NODE_STRING) << count;
		fields[count++].type = value->type;
	}
	action.arguments = type_tuple(source, fields, count);
	message = message_start(lowering, &action);
	for (const struct node *value = first; value; value = value->next, fields++)
		lower_into(lowering, value, message + WORD + fields->offset, fields->type);
	message_send(lowering, &action, message);
}

void lower_word_message(struct lowering *lowering, struct action action, struct instruction step)
{
	static const struct field word = { .type = &type_uint64 };
	static const struct type one_word = { FORM_TUPLE, WORD, .count = 1, .fields = &word };
	uint32_t message;

	action.arguments = &one_word;
	message = message_start(lowering, &action);
	step.to = ir_allocate(lowering->ir, WORD);
	step.size = WORD;
	ir_add(lowering->ir, step);
	ir_move(lowering->ir, message + WORD, in_slot(step.to));
	message_send(lowering, &action, message);
}
