/* Strings, and whatever is read from the traced process. */
#include "query/ir/lowering.h"
#include "template/format.h"

#define EVERY_BYTE UINT64_C(0x0101010101010101)

static struct term pick(struct lowering *lowering, uint32_t slot, uint32_t size, struct term offset)
{
	const uint32_t to = ir_allocate(lowering, WORD);

	ir_add(lowering,
	       (struct instruction){ OP_PICK, to, in_slot(slot), offset, .size = size - 1 });
	return in_slot(to);
}

static uint64_t low_bytes(uint64_t count)
{
	return count >= WORD ? UINT64_MAX : (UINT64_C(1) << 8 * count) - 1;
}

/* The top bit of each byte that is not 0. */
static struct term used_bytes(struct lowering *lowering, struct term word)
{
	struct term bits = ir_compute(lowering, OP_AND, word, constant(0x7f * EVERY_BYTE));

	bits = ir_compute(lowering, OP_ADD, bits, constant(0x7f * EVERY_BYTE));
	bits = ir_compute(lowering, OP_OR, bits, word);
	return ir_compute(lowering, OP_AND, bits, constant(0x80 * EVERY_BYTE));
}

/* Zeroes a string from its first NUL on, or from byte `length` if that comes sooner. */
static void end_string(struct lowering *lowering, uint32_t slot, uint32_t size, struct term length)
{
	const uint32_t is_open = ir_allocate(lowering, WORD), mark = lowering->top;

	ir_move(lowering, is_open, constant(1));
	for (uint32_t offset = 0; offset < size; offset += WORD, lowering->top = mark) {
		const struct term rest =
			ir_compute(lowering, OP_SUBTRACT, length, constant(offset));
		struct term keep = ir_compute(lowering, OP_SHIFT_LEFT, rest, constant(3));
		struct term word, ends;

		keep = ir_compute(lowering, OP_SHIFT_LEFT, constant(1), keep);
		keep = ir_compute(lowering, OP_SUBTRACT, keep, constant(1));
		keep = ir_select(lowering, ir_compute(lowering, OP_LESS, rest, constant(WORD)),
				 keep, constant(UINT64_MAX));
		word = ir_compute(lowering, OP_AND, in_slot(slot + offset), keep);
		word = ir_compute(lowering, OP_MULTIPLY, word, in_slot(is_open));
		ends = ir_compute(lowering, OP_XOR, used_bytes(lowering, word),
				  constant(0x80 * EVERY_BYTE));
		keep = ir_compute(lowering, OP_SUBTRACT, ends, constant(1));
		keep = ir_compute(lowering, OP_XOR, keep, ends);
		ir_add(lowering, (struct instruction){ OP_AND, slot + offset, word, keep });
		ir_move(lowering, is_open, ir_not(lowering, ends));
	}
}

static uint32_t read_string(struct lowering *lowering, uint32_t to, uint32_t size,
			    struct term address, struct term length)
{
	const uint32_t status = ir_allocate(lowering, WORD);

	ir_add(lowering, (struct instruction){ OP_READ_STRING, to, address, length, .size = size,
					       .second = status });
	return status;
}

static struct term part_offset(struct lowering *lowering, const struct node *node)
{
	if (node->kind != NODE_INDEX)
		return constant(node->field.offset);
	return ir_compute(lowering, OP_MULTIPLY, lower_word(lowering, node->right),
			  constant(node->field.type->size));
}

struct term lower_address(struct lowering *lowering, const struct node *node)
{
	const struct term base = type_is_number(node->left->type)
					 ? lower_word(lowering, node->left)
					 : lower_address(lowering, node->left);

	return ir_compute(lowering, OP_ADD, base, part_offset(lowering, node));
}

static void copy_part(struct lowering *lowering, const struct node *node, uint32_t to)
{
	const uint32_t whole = lower_to_slot(lowering, node->left, node->left->type);
	const struct term start = part_offset(lowering, node);
	const uint32_t size = node->field.type->size, mark = lowering->top;

	if (node->left->type->form == FORM_TUPLE) {
		ir_convert(lowering, to, node->type, whole + node->field.offset, node->type);
		return;
	}
	for (uint32_t offset = 0; offset < type_storage(node->type); offset += WORD) {
		const struct term word =
			pick(lowering, whole, node->left->type->size,
			     ir_compute(lowering, OP_ADD, start, constant(offset)));

		ir_add(lowering, (struct instruction){
					 OP_AND, to + offset, word,
					 constant(low_bytes(offset < size ? size - offset : 0)) });
		lowering->top = mark;
	}
	if (node->type->form == FORM_STRING)
		end_string(lowering, to, node->type->size, constant(size));
}

void lower_part(struct lowering *lowering, const struct node *node, uint32_t to)
{
	const struct type *type = node->type;
	struct term value = in_slot(to);

	if (!node_is_in_memory(node))
		copy_part(lowering, node, to);
	else if (type->form == FORM_STRING)
		read_string(lowering, to, type->size, lower_address(lowering, node),
			    constant(type->size - 1));
	else
		ir_add(lowering, (struct instruction){ OP_READ, to, lower_address(lowering, node),
						       constant(type->size), .size = type->size });
	if (node->left->type->form == FORM_TUPLE)
		return;
	if (node->field.bit_width)
		value = ir_compute(lowering, OP_SHIFT_RIGHT, value,
				   constant(node->field.bit_offset));
	if (type->form == FORM_INTEGER)
		value = number_extend(lowering, value,
				      node->field.bit_width ? node->field.bit_width
							    : 8 * type->size,
				      type->is_signed);
	if (type->form == FORM_FLOAT && type->size < WORD)
		value = float_widen(lowering, value);
	ir_move(lowering, to, value);
}

/* One byte past the limit tells a string that was cut from one that just fits. */
static uint32_t read_declared_string(struct lowering *lowering, size_t index, uint32_t to,
				     struct term most)
{
	const struct conversion *conversion =
		template_conversion_of(&lowering->site->parsed, index);
	const uint32_t *inputs = &lowering->routine->inputs[INPUT_DECLARED];
	const uint32_t limit = lowering->script->string_length, fits = ir_new_label(lowering);
	struct term length = number_minimum(lowering, most, constant(limit + 1));
	uint32_t status;

	if (conversion && conversion->precision >= 0)
		length = number_minimum(lowering, constant(conversion->precision), length);
	else if (conversion && conversion->precision == FIELD_FROM_ARGUMENT)
		length = number_minimum(lowering, in_slot(inputs[index - 1]), length);
	status = read_string(lowering, to, limit + WORD, in_slot(inputs[index]), length);
	ir_jump(lowering, OP_JUMP_UNLESS, in_slot(to + limit), fits);
	ir_move(lowering, to + limit, constant(0));
	ir_move(lowering, status, constant(VALUE_CUT));
	ir_add(lowering, (struct instruction){ OP_FAULT, .size = FAULT_CUT });
	ir_place(lowering, fits);
	return status;
}

void lower_declared(struct lowering *lowering, size_t index, uint32_t to)
{
	const uint8_t kind = lowering->site->arguments[index].kind;
	const struct term input = in_slot(lowering->routine->inputs[INPUT_DECLARED + index]);

	if (kind_class(kind) == CLASS_STRING)
		read_declared_string(lowering, index, to, constant(UINT64_MAX));
	else
		ir_move(lowering, to,
			site_passes_single(lowering->site, index) ? float_widen(lowering, input)
								  : input);
}

void lower_text(struct lowering *lowering, uint32_t to)
{
	const uint32_t mark = lowering->top;

	ir_move(lowering, to, in_slot(lowering->routine->inputs[INPUT_SITE]));
	for (size_t i = 0; i < lowering->site->parsed.argument_count; i++, lowering->top = mark) {
		to += WORD;
		if (kind_class(lowering->site->arguments[i].kind) == CLASS_STRING) {
			ir_move(lowering, to,
				in_slot(read_declared_string(lowering, i, to + WORD,
							     constant(UINT64_MAX))));
			to += lowering->script->string_length + WORD;
		} else {
			lower_declared(lowering, i, to);
		}
	}
}

static struct term source_address(struct lowering *lowering, const struct node *node)
{
	if (lowering->span && lowering->script->is_replay)
		source_fail(
			&lowering->script->source, node->at,
			"with this length it would be read at the span's exit, which is not recorded; read it whole first, as in str(str(arg0), LENGTH)");
	return type_is_number(node->type) ? lower_word(lowering, node)
					  : lower_address(lowering, node);
}

static struct term bounded_length(struct lowering *lowering, const struct node *length,
				  uint32_t most)
{
	return length ? number_minimum(lowering, lower_word(lowering, length), constant(most))
		      : constant(most);
}

void lower_str(struct lowering *lowering, const struct node *call, uint32_t to)
{
	const struct node *from = call->left;
	const uint32_t size = call->type->size;
	struct term address;

	if (from->type->form == FORM_STRING && from->kind == NODE_DECLARED_ARGUMENT &&
	    !lowering->span) {
		const uint32_t whole = ir_allocate(lowering, from->type->size);

		read_declared_string(lowering, from->number, whole,
				     bounded_length(lowering, from->next, size - 1));
		ir_convert(lowering, to, call->type, whole, from->type);
		return;
	}
	if (from->type->form == FORM_STRING) {
		lower_into(lowering, from, to, call->type);
		if (from->next)
			end_string(lowering, to, size,
				   bounded_length(lowering, from->next, size - 1));
		return;
	}
	address = source_address(lowering, from);
	read_string(lowering, to, size, address, bounded_length(lowering, from->next, size - 1));
}

void lower_buf(struct lowering *lowering, const struct node *call, uint32_t to)
{
	const uint32_t size = call->type->size - WORD;
	const struct term address = source_address(lowering, call->left);
	const struct term length = bounded_length(lowering, call->left->next, size);

	ir_move(lowering, to, length);
	if (size)
		ir_add(lowering,
		       (struct instruction){ OP_READ, to + WORD, address, length, .size = size });
}

/* The shorter of two strings ends in a NUL, so nothing after its last word can matter. */
struct term lower_strncmp(struct lowering *lowering, const struct node *call)
{
	const struct node *left = call->left, *right = left->next;
	const uint32_t a = lower_to_slot(lowering, left, left->type);
	const uint32_t b = lower_to_slot(lowering, right, right->type);
	const uint32_t differs = ir_allocate(lowering, WORD);
	uint64_t length =
		left->type->size < right->type->size ? left->type->size : right->type->size;
	uint32_t whole;
	struct term rest = constant(0);

	if (call->function == FUNCTION_STRNCMP && call->number < length)
		length = call->number;
	whole = length / WORD * WORD;
	ir_add(lowering,
	       (struct instruction){ OP_DIFFER, differs, in_slot(a), in_slot(b), .size = whole });
	if (length > whole) {
		rest = ir_compute(lowering, OP_XOR, in_slot(a + whole), in_slot(b + whole));
		rest = ir_compute(lowering, OP_AND, rest, constant(low_bytes(length - whole)));
	}
	return ir_compute(lowering, OP_NOT_EQUAL,
			  ir_compute(lowering, OP_OR, in_slot(differs), rest), constant(0));
}

static uint32_t make_masks(struct lowering *lowering, uint32_t string, uint32_t size)
{
	const uint32_t masks = ir_allocate(lowering, size), mark = lowering->top;

	for (uint32_t offset = 0; offset < size; offset += WORD, lowering->top = mark) {
		const struct term ones =
			ir_compute(lowering, OP_SHIFT_RIGHT,
				   used_bytes(lowering, in_slot(string + offset)), constant(7));

		ir_add(lowering,
		       (struct instruction){ OP_MULTIPLY, masks + offset, ones, constant(0xff) });
	}
	return masks;
}

/* A word that runs past the end of the text has the text's NUL in it, so it cannot match. */
struct term lower_strcontains(struct lowering *lowering, const struct node *call)
{
	const struct node *left = call->left, *right = left->next;
	const uint32_t text = lower_to_slot(lowering, left, left->type), size = left->type->size;
	const uint32_t part = lower_to_slot(lowering, right, right->type);
	const uint32_t masks = make_masks(lowering, part, right->type->size);
	const uint32_t found = ir_allocate(lowering, 2 * WORD), start = found + WORD;
	const uint32_t missed = ir_new_label(lowering), more = ir_new_label(lowering);
	const uint32_t end = ir_new_label(lowering), mark = lowering->top;

	ir_zero(lowering, found, 2 * WORD);
	ir_add(lowering, (struct instruction){ OP_LOOP, .size = size, .label = end });
	for (uint32_t offset = 0; offset < right->type->size;
	     offset += WORD, lowering->top = mark) {
		struct term word =
			pick(lowering, text, size,
			     ir_compute(lowering, OP_ADD, in_slot(start), constant(offset)));

		word = ir_compute(lowering, OP_XOR, word, in_slot(part + offset));
		ir_jump(lowering, OP_JUMP_IF,
			ir_compute(lowering, OP_AND, word, in_slot(masks + offset)), missed);
	}
	ir_move(lowering, found, constant(1));
	ir_add(lowering, (struct instruction){ OP_BREAK });
	ir_place(lowering, missed);
	ir_jump(lowering, OP_JUMP_IF, pick(lowering, text, size, in_slot(start)), more);
	ir_add(lowering, (struct instruction){ OP_BREAK });
	ir_place(lowering, more);
	ir_add(lowering, (struct instruction){ OP_ADD, start, in_slot(start), constant(1) });
	ir_place(lowering, end);
	return in_slot(found);
}
