#include "query/ir/arguments.h"

#include "query/check/arguments.h"
#include "query/ir/numbers.h"
#include "query/ir/strings.h"
#include "template/format.h"

/* Reading one byte past the limit tells a string that is cut from one that just fits. */
uint32_t lower_declared_string(struct lowering *lowering, size_t index, uint32_t to,
			       struct term most)
{
	const struct conversion *conversion =
		template_conversion_of(&lowering->site->parsed, index);
	const uint32_t *inputs = &lowering->ir->routine->inputs[INPUT_DECLARED];
	const uint32_t limit = lowering->script->string_length, fits = ir_new_label(lowering->ir);
	struct term length = number_minimum(lowering->ir, most, constant(limit + 1));
	uint32_t status;

	if (conversion && conversion->precision >= 0)
		length = number_minimum(lowering->ir, constant(conversion->precision), length);
	else if (conversion && conversion->precision == FIELD_FROM_ARGUMENT)
		length = number_minimum(lowering->ir, in_slot(inputs[index - 1]), length);
	status = ir_string_read(lowering->ir, (struct string_slot){ to, limit + WORD },
				(struct address){ in_slot(inputs[index]) }, length);
	ir_jump(lowering->ir, OP_JUMP_UNLESS, in_slot(to + limit), fits);
	ir_move(lowering->ir, to + limit, constant(0));
	ir_move(lowering->ir, status, constant(VALUE_CUT));
	ir_count_fault(lowering->ir, FAULT_CUT);
	ir_place(lowering->ir, fits);
	return status;
}

void lower_declared(struct lowering *lowering, size_t index, uint32_t to)
{
	const uint8_t kind = lowering->site->arguments[index].kind;
	const struct term input = in_slot(lowering_input(lowering, INPUT_DECLARED + index));

	if (kind_class(kind) == CLASS_STRING)
		lower_declared_string(lowering, index, to, constant(UINT64_MAX));
	else
		ir_move(lowering->ir, to,
			site_passes_single(lowering->site, index) ? float_widen(lowering->ir, input)
								  : input);
}

void lower_declared_argument(struct lowering *lowering, const struct node *node, uint32_t to)
{
	lower_declared(lowering, node->number, to);
}
