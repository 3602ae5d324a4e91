#include "query/ir/lowering.h"

void lower_leave(struct lowering *lowering)
{
	if (!lowering->next_turn) {
		ir_jump(lowering->ir, OP_JUMP, constant(0), lowering->end);
		return;
	}
	ir_move(lowering->ir, lowering->is_leaving, constant(1));
	ir_add(lowering->ir, (struct instruction){ OP_BREAK });
}
