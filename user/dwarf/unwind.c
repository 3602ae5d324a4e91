#include "dwarf/unwind.h"

#include <dwarf.h>

/* The reply comes from a process that the file may have corrupted. */
static bool is_valid_frame(const struct buffer *reply)
{
	const struct call_frame *frame = (const void *)reply->data;
	size_t count;

	if (reply->length < sizeof(*frame))
		return false;
	count = (reply->length - sizeof(*frame)) / sizeof(struct frame_operation);
	for (size_t i = 0; i <= DWARF_REGISTER_COUNT; i++) {
		const struct frame_rule *rule =
			i < DWARF_REGISTER_COUNT ? &frame->registers[i] : &frame->frame_address;

		if (rule->kind == FRAME_RULE_EXPRESSION &&
		    (!rule->count || (size_t)rule->first + rule->count > count))
			return false;
	}
	return count <= DWARF_MAX_FRAME_OPERATIONS;
}

struct call_frame *code_file_frame(struct code_file *code, uint64_t address)
{
	struct buffer reply = { 0 };
	struct call_frame *frame;

	code_file_ask(code, (struct dwarf_request){ DWARF_REQUEST_FRAME, .address = address },
		      &reply);
	frame = is_valid_frame(&reply) ? memory_copy(reply.data, reply.length) : NULL;
	buffer_free(&reply);
	return frame;
}

uint64_t call_before(uint64_t return_address)
{
	return (return_address & CODE_ADDRESS_BITS) - 1;
}

uint64_t stack_copy_pointer(const struct stack_copy *stack)
{
	return stack->registers[REGISTER_STACK_POINTER];
}

struct unwinding unwind_start(struct stack_copy *stack)
{
	struct unwinding unwinding = { stack,
				       .address = stack->registers[REGISTER_PROGRAM_COUNTER] };

	for (size_t i = 0; i < DWARF_REGISTER_COUNT; i++)
		unwinding.registers[i] = stack->registers[register_from_dwarf(i)];
	stack->needed = stack_copy_pointer(stack) - stack->start;
	return unwinding;
}

static bool load(struct stack_copy *stack, uint64_t address, uint64_t *value)
{
	const uint64_t offset = address - stack->start;

	if (offset < STACK_COPY_SIZE && offset + sizeof(*value) > stack->needed)
		stack->needed = offset + sizeof(*value);
	if (offset >= stack->bytes.length || stack->bytes.length - offset < sizeof(*value))
		return false;
	memcpy(value, stack->bytes.data + offset, sizeof(*value));
	return true;
}

/* The register and offset of an operation that adds the two. */
static bool is_based(const struct frame_operation *operation, uint64_t *base, uint64_t *offset)
{
	const bool is_extended = operation->atom == DW_OP_bregx;

	*base = is_extended ? operation->number : operation->atom - DW_OP_breg0;
	*offset = is_extended ? operation->number2 : operation->number;
	return *base < DWARF_REGISTER_COUNT;
}

static bool find_pushed(const struct unwinding *unwinding, const struct frame_operation *operation,
			uint64_t frame_address, uint64_t *value)
{
	uint64_t base, offset;

	if (is_based(operation, &base, &offset))
		*value = unwinding->registers[base] + offset;
	else if (operation->atom >= DW_OP_lit0 && operation->atom <= DW_OP_lit31)
		*value = operation->atom - DW_OP_lit0;
	else if (operation->atom >= DW_OP_const1u && operation->atom <= DW_OP_consts)
		*value = operation->number;
	else if (operation->atom == DW_OP_call_frame_cfa)
		*value = frame_address;
	else
		return false;
	return true;
}

static bool combine(uint64_t atom, uint64_t *left, uint64_t right)
{
	if (atom == DW_OP_plus)
		*left += right;
	else if (atom == DW_OP_minus)
		*left -= right;
	else if (atom == DW_OP_mul)
		*left *= right;
	else if (atom == DW_OP_and)
		*left &= right;
	else if (atom == DW_OP_shl)
		*left <<= right % 64;
	else if (atom == DW_OP_ge)
		*left = (int64_t)*left >= (int64_t)right;
	else
		return atom == DW_OP_drop;
	return true;
}

/* It supports the operations that compilers, linkers and signal trampolines use. */
static bool evaluate(const struct unwinding *unwinding, const struct frame_operation *operations,
		     size_t count, uint64_t frame_address, uint64_t *result)
{
	uint64_t values[DWARF_MAX_FRAME_OPERATIONS];
	size_t depth = 0;

	for (const struct frame_operation *next = operations; next < operations + count; next++) {
		if (find_pushed(unwinding, next, frame_address, &values[depth]))
			depth++;
		else if (depth && next->atom == DW_OP_plus_uconst)
			values[depth - 1] += next->number;
		else if (depth > 1 && combine(next->atom, &values[depth - 2], values[depth - 1]))
			depth--;
		else if (!depth || next->atom != DW_OP_deref ||
			 !load(unwinding->stack, values[depth - 1], &values[depth - 1]))
			return false;
	}
	*result = depth ? values[depth - 1] : 0;
	return depth;
}

/* NULL unless the rule is an expression. */
static const struct frame_operation *operations_of(const struct call_frame *frame,
						   const struct frame_rule *rule)
{
	return rule->kind == FRAME_RULE_EXPRESSION ? frame->operations + rule->first : NULL;
}

/* Changes `value` only if the register was saved. An undefined one marks the outermost frame. */
static enum unwind_result restore(const struct unwinding *unwinding, const struct call_frame *frame,
				  size_t number, uint64_t frame_address, uint64_t *value)
{
	const struct frame_rule *rule = &frame->registers[number];
	const struct frame_operation *operations = operations_of(frame, rule);
	const size_t count = rule->count;
	bool is_value;

	if (rule->kind == FRAME_RULE_SAME_VALUE)
		return UNWOUND;
	if (!operations)
		return rule->kind == FRAME_RULE_UNDEFINED ? UNWIND_AT_END : UNWIND_STUCK;
	if (operations->atom == DW_OP_regx && operations->number < DWARF_REGISTER_COUNT) {
		*value = unwinding->registers[operations->number];
		return UNWOUND;
	}
	is_value = operations[count - 1].atom == DW_OP_stack_value;
	return evaluate(unwinding, operations, count - is_value, frame_address, value) &&
			       (is_value || load(unwinding->stack, *value, value))
		       ? UNWOUND
		       : UNWIND_STUCK;
}

static enum unwind_result follow_frame_pointer(struct unwinding *unwinding)
{
	uint64_t *registers = unwinding->registers, return_address;
	const uint64_t record = registers[DWARF_FRAME_POINTER];

	if (record < registers[DWARF_STACK_POINTER] || record % sizeof(record) ||
	    !load(unwinding->stack, record + sizeof(record), &return_address) || !return_address ||
	    !load(unwinding->stack, record, &registers[DWARF_FRAME_POINTER]))
		return UNWIND_STUCK;
	registers[DWARF_STACK_POINTER] = record + 2 * sizeof(record);
	unwinding->address = call_before(return_address);
	return UNWOUND;
}

/*
 * arm64's signal trampoline has no call frame information. It is known by its frame record, which
 * repeats two of the registers that the kernel has saved below it. Returns whether this is one.
 */
static bool leave_arm64_signal_frame(struct unwinding *unwinding)
{
	const uint64_t saved = unwinding->registers[DWARF_STACK_POINTER],
		       record = unwinding->registers[DWARF_FRAME_POINTER],
		       address = saved + ARM64_SIGNAL_FRAME_OFFSET(REGISTER_ARM64_PC);
	const size_t link_register = DWARF_FRAME_POINTER + 1; /* x30, but in bounds on x86-64 too */
	struct unwinding interrupted = *unwinding;
	uint64_t frame_pointer, link;

	if (record <= address || !load(unwinding->stack, record, &frame_pointer) ||
	    !load(unwinding->stack, record + sizeof(record), &link) || !link ||
	    !load(unwinding->stack, address, &interrupted.address))
		return false;
	for (size_t i = 0; i < DWARF_REGISTER_COUNT; i++)
		load(unwinding->stack, saved + ARM64_SIGNAL_FRAME_OFFSET(i),
		     &interrupted.registers[i]);
	if (interrupted.registers[DWARF_FRAME_POINTER] != frame_pointer ||
	    interrupted.registers[link_register] != link)
		return false;
	*unwinding = interrupted;
	return true;
}

enum unwind_result unwind_leaf(struct unwinding *unwinding)
{
	uint64_t *registers = unwinding->registers, return_address;

#ifdef __x86_64__
	if (!load(unwinding->stack, registers[DWARF_STACK_POINTER], &return_address))
		return UNWIND_STUCK;
	registers[DWARF_STACK_POINTER] += sizeof(return_address);
#else
	return_address = registers[REGISTER_ARM64_LINK];
#endif
	unwinding->address = call_before(return_address);
	return UNWOUND;
}

enum unwind_result unwind_step(struct unwinding *unwinding, const struct call_frame *frame)
{
	struct unwinding caller = *unwinding;
	enum unwind_result result = UNWIND_STUCK;
	const struct frame_operation *operations;
	uint64_t frame_address;
	size_t link;

	if (!frame && HOST_MACHINE == EM_AARCH64 && leave_arm64_signal_frame(unwinding))
		return UNWOUND;
	if (!frame)
		return follow_frame_pointer(unwinding);
	link = frame->return_register;
	operations = operations_of(frame, &frame->frame_address);
	if (link >= DWARF_REGISTER_COUNT || !operations ||
	    !evaluate(unwinding, operations, frame->frame_address.count, 0, &frame_address))
		return UNWIND_STUCK;
	caller.registers[DWARF_STACK_POINTER] = frame_address;
	for (size_t i = 0; i < DWARF_REGISTER_COUNT; i++) {
		const enum unwind_result restored =
			restore(unwinding, frame, i, frame_address, &caller.registers[i]);

		result = i == link ? restored : result;
	}
	if (result != UNWOUND)
		return result;
	/*
	 * A signal's frame holds the interrupted instruction's own address, not a return address.
	 */
	caller.address = call_before(caller.registers[link]) + (frame->is_signal != 0);
	if (!caller.registers[link] ||
	    (caller.address == unwinding->address &&
	     caller.registers[DWARF_STACK_POINTER] == unwinding->registers[DWARF_STACK_POINTER]))
		return UNWIND_STUCK;
	*unwinding = caller;
	return UNWOUND;
}

static struct caller_rule rule_of(const struct call_frame *frame)
{
	static const struct caller_rule unknown = { .base = CALLER_UNKNOWN };
	const struct frame_operation *frame_address = operations_of(frame, &frame->frame_address);
	const size_t count = frame->frame_address.count;
	const struct frame_operation *saved;
	const struct frame_rule *link;
	uint64_t base, offset, distance;

	if (frame->return_register >= DWARF_REGISTER_COUNT)
		return unknown;
	link = &frame->registers[frame->return_register];
	saved = operations_of(frame, link);
	if (link->kind == FRAME_RULE_SAME_VALUE && HOST_MACHINE == EM_AARCH64)
		return (struct caller_rule){ .base = CALLER_IN_LINK_REGISTER };
	/* The address must be saved at CFA + distance, and the CFA start from SP or FP + offset. */
	if (!saved || link->count != 2 || saved[0].atom != DW_OP_call_frame_cfa ||
	    saved[1].atom != DW_OP_plus_uconst || !frame_address ||
	    !is_based(frame_address, &base, &offset) ||
	    (base != DWARF_STACK_POINTER && base != DWARF_FRAME_POINTER))
		return unknown;
	distance = saved[1].number;
	base = base == DWARF_STACK_POINTER ? CALLER_FROM_STACK_POINTER : CALLER_FROM_FRAME_POINTER;
	if (count == 1)
		return (struct caller_rule){ (int32_t)(offset + distance), .base = base };
	/* A function that realigns its stack keeps the old stack pointer in its frame. */
	if (count == 2 && frame_address[1].atom == DW_OP_deref)
		return (struct caller_rule){ (int32_t)offset, (int16_t)distance, base, true };
	return unknown;
}

struct caller_rule code_file_caller_rule(struct code_file *code, uint64_t address)
{
	struct call_frame *frame = code_file_frame(code, address);
	const struct caller_rule rule = frame ? rule_of(frame) : (struct caller_rule){ 0 };

	free(frame);
	return rule;
}
