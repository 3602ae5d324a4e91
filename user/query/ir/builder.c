/* Appends instructions to a routine, folding constants on the way. */
#include "query/ir/lowering.h"

uint32_t ir_allocate(struct lowering *lowering, uint32_t size)
{
	const uint32_t slot = lowering->top;

	lowering->top += round_to_words(size);
	/* OP_PICK may read a word from the last byte of a value. */
	if (lowering->routine->frame_size < lowering->top + WORD)
		lowering->routine->frame_size = lowering->top + WORD;
	if (lowering->routine->frame_size > FRAME_MAX_SIZE)
		source_fail(
			&lowering->script->source, lowering->at,
			"this block needs over %d bytes for its values at once; use fewer strings or stacks, or a lower --string-length",
			FRAME_MAX_SIZE);
	return slot;
}

void ir_add(struct lowering *lowering, struct instruction instruction)
{
	if (lowering->routine->instructions.count == ROUTINE_MAX_INSTRUCTIONS)
		source_fail(
			&lowering->script->source, lowering->at,
			"the code for this probe is too long; use a loop in place of unroll, or fewer statements");
	vector_push(&lowering->routine->instructions, instruction);
}

uint32_t ir_new_label(struct lowering *lowering)
{
	return ++lowering->label_count;
}

void ir_place(struct lowering *lowering, uint32_t label)
{
	ir_add(lowering, (struct instruction){ OP_LABEL, .label = label });
}

void ir_jump(struct lowering *lowering, enum opcode opcode, struct term condition, uint32_t label)
{
	if (condition.is_slot)
		ir_add(lowering, (struct instruction){ opcode, .a = condition, .label = label });
	else if (opcode == OP_JUMP || (opcode == OP_JUMP_IF) == (condition.number != 0))
		ir_add(lowering, (struct instruction){ OP_JUMP, .label = label });
}

void ir_move(struct lowering *lowering, uint32_t to, struct term value)
{
	if (!value.is_slot || value.number != to)
		ir_add(lowering, (struct instruction){ OP_MOVE, to, value });
}

void ir_zero(struct lowering *lowering, uint32_t to, uint32_t size)
{
	if (size)
		ir_add(lowering, (struct instruction){ OP_ZERO, to, .size = size });
}

struct term ir_compute(struct lowering *lowering, enum opcode opcode, struct term a, struct term b)
{
	uint32_t to;

	if (!a.is_slot && !b.is_slot)
		return constant(opcode_evaluate(opcode, a.number, b.number));
	if (!b.is_slot &&
	    (opcode == OP_MULTIPLY ? b.number == 1
				   : !b.number && (opcode == OP_ADD || opcode == OP_XOR ||
						   opcode == OP_SHIFT_LEFT)))
		return a;
	to = ir_allocate(lowering, WORD);
	ir_add(lowering, (struct instruction){ opcode, to, a, b });
	return in_slot(to);
}

struct term ir_release(struct lowering *lowering, uint32_t mark, struct term result)
{
	lowering->top = mark;
	if (!result.is_slot || result.number < mark)
		return result;
	ir_move(lowering, ir_allocate(lowering, WORD), result);
	return in_slot(mark);
}

struct term ir_select(struct lowering *lowering, struct term condition, struct term yes,
		      struct term no)
{
	const uint32_t mark = lowering->top;
	struct term change;

	if (!condition.is_slot)
		return condition.number ? yes : no;
	change = ir_compute(lowering, OP_XOR, yes, no);
	change = ir_compute(lowering, OP_MULTIPLY, condition, change);
	return ir_release(lowering, mark, ir_compute(lowering, OP_XOR, change, no));
}

struct term ir_not(struct lowering *lowering, struct term value)
{
	return ir_compute(lowering, OP_EQUAL, value, constant(0));
}

struct term ir_builtin(struct lowering *lowering, enum builtin builtin)
{
	const uint32_t to = ir_allocate(lowering, WORD);

	ir_add(lowering, (struct instruction){ OP_BUILTIN, to, .size = builtin });
	return in_slot(to);
}

void ir_convert(struct lowering *lowering, uint32_t to, const struct type *type, uint32_t from,
		const struct type *from_type)
{
	const uint32_t room = type_storage(type), size = type_storage(from_type);
	const uint32_t last = to + room - WORD;

	if (type->form == FORM_TUPLE) {
		for (uint32_t i = 0; i < type->count; i++)
			ir_convert(lowering, to + type->fields[i].offset, type->fields[i].type,
				   from + from_type->fields[i].offset, from_type->fields[i].type);
		return;
	}
	if (to != from)
		ir_add(lowering, (struct instruction){ OP_COPY, to, in_slot(from),
						       .size = size < room ? size : room });
	if (size < room)
		ir_zero(lowering, to + size, room - size);
	if (size > room && type->form == FORM_STRING)
		ir_add(lowering, (struct instruction){ OP_AND, last, in_slot(last),
						       constant(UINT64_MAX >> 8) });
}
