#include "dwarf/child/frames.h"

#include "dwarf/child/protocol.h"

typedef VECTOR(struct frame_operation) operation_vector;

static struct frame_rule copy_expression(operation_vector *copies, const Dwarf_Op *operations,
					 size_t count)
{
	const struct frame_rule rule = { FRAME_RULE_EXPRESSION, copies->count, count };

	if (!count || count > DWARF_MAX_FRAME_OPERATIONS - copies->count)
		return (struct frame_rule){ FRAME_RULE_UNREADABLE };
	for (const Dwarf_Op *each = operations; each < operations + count; each++)
		vector_push(copies,
			    (struct frame_operation){ each->atom, each->number, each->number2 });
	return rule;
}

static struct frame_rule copy_register_rule(operation_vector *copies, Dwarf_Frame *frame,
					    int number)
{
	Dwarf_Op storage[LIBDW_RULE_OPERATIONS] = { 0 }, *operations;
	size_t count;

	if (dwarf_frame_register(frame, number, storage, &operations, &count))
		return (struct frame_rule){ FRAME_RULE_UNREADABLE };
	if (!count)
		return (struct frame_rule){ operations ? FRAME_RULE_UNDEFINED
						       : FRAME_RULE_SAME_VALUE };
	return copy_expression(copies, operations, count);
}

void frames_answer(struct debug_info *info, uint64_t address, struct buffer *reply)
{
	operation_vector copies = { 0 };
	struct call_frame copy = { address };
	bool is_signal = false;
	Dwarf_Op *operations;
	Dwarf_Frame *frame;
	size_t count;

	if (dwarf_cfi_addrframe(debug_info_eh_frame(info), address, &frame) &&
	    dwarf_cfi_addrframe(dwarf_getcfi(debug_info_dwarf(info)), address, &frame))
		return;
	copy.return_register = dwarf_frame_info(frame, NULL, &copy.end, &is_signal);
	copy.is_signal = is_signal;
	if (dwarf_frame_cfa(frame, &operations, &count) == 0)
		copy.frame_address = copy_expression(&copies, operations, count);
	for (int i = 0; i < DWARF_REGISTER_COUNT; i++)
		copy.registers[i] = copy_register_rule(&copies, frame, i);
	buffer_add(reply, &copy, sizeof(copy));
	buffer_add(reply, copies.items, copies.count * sizeof(*copies.items));
	vector_free(&copies);
	free(frame);
}
