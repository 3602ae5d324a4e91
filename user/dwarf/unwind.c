#include "dwarf/unwind.h"

#include <dwarf.h>

#include "elf/operand.h"

#ifdef __x86_64__
#define FRAME_POINTER 6
#define STACK_POINTER 7
#define PROGRAM_COUNTER REGISTER_X86_IP
#define ADDRESS_BITS UINT64_MAX
#else
#define FRAME_POINTER 29
#define STACK_POINTER 31
#define PROGRAM_COUNTER REGISTER_ARM64_PC
/* Pointer authentication signs a return address in the rest. */
#define ADDRESS_BITS ((UINT64_C(1) << 48) - 1)
#endif

#define MAX_OPERATIONS 64

uint64_t call_before(uint64_t return_address)
{
	return (return_address & ADDRESS_BITS) - 1;
}

struct unwinding unwind_start(const struct stack_copy *stack)
{
	struct unwinding unwinding = { stack, .address = stack->registers[PROGRAM_COUNTER] };
#ifdef __x86_64__
	static const uint8_t saved_at[] = {
		10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16
	};

	for (size_t i = 0; i < DWARF_REGISTER_COUNT; i++)
		unwinding.registers[i] = stack->registers[saved_at[i]];
#else
	memcpy(unwinding.registers, stack->registers, sizeof(unwinding.registers));
#endif
	return unwinding;
}

static bool load(const struct stack_copy *stack, uint64_t address, uint64_t *value)
{
	const uint64_t offset = address - stack->start;

	if (offset >= stack->bytes.length || stack->bytes.length - offset < sizeof(*value))
		return false;
	memcpy(value, stack->bytes.data + offset, sizeof(*value));
	return true;
}

/* The register and offset of an operation that adds the two. */
static bool is_based(const Dwarf_Op *operation, uint64_t *base, uint64_t *offset)
{
	const bool is_extended = operation->atom == DW_OP_bregx;

	*base = is_extended ? operation->number : (uint64_t)operation->atom - DW_OP_breg0;
	*offset = is_extended ? operation->number2 : operation->number;
	return *base < DWARF_REGISTER_COUNT;
}

static bool find_pushed(const struct unwinding *unwinding, const Dwarf_Op *operation,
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

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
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

/* It knows what compilers, linkers and signal trampolines use. */
static bool evaluate(const struct unwinding *unwinding, const Dwarf_Op *operations, size_t count,
		     uint64_t frame_address, uint64_t *result)
{
	uint64_t values[MAX_OPERATIONS];
	size_t depth = 0;

	if (!count || count > MAX_OPERATIONS)
		return false;
	for (const Dwarf_Op *next = operations; next < operations + count; next++) {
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

/* Leaves `value` alone unless the register was saved. One that is undefined gives the end. */
static enum unwind_result restore(const struct unwinding *unwinding, Dwarf_Frame *frame, int number,
				  uint64_t frame_address, uint64_t *value)
{
	Dwarf_Op storage[3], *operations;
	size_t count;
	bool is_value;

	if (dwarf_frame_register(frame, number, storage, &operations, &count))
		return UNWIND_STUCK;
	if (!count)
		return operations ? UNWIND_AT_END : UNWOUND;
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
	const uint64_t record = registers[FRAME_POINTER];

	if (record < registers[STACK_POINTER] || record % sizeof(record) ||
	    !load(unwinding->stack, record + sizeof(record), &return_address) || !return_address ||
	    !load(unwinding->stack, record, &registers[FRAME_POINTER]))
		return UNWIND_STUCK;
	registers[STACK_POINTER] = record + 2 * sizeof(record);
	unwinding->address = call_before(return_address);
	return UNWOUND;
}

enum unwind_result unwind_step(struct unwinding *unwinding, Dwarf_Frame *frame)
{
	struct unwinding caller = *unwinding;
	enum unwind_result result = UNWIND_STUCK;
	uint64_t frame_address;
	Dwarf_Op *operations;
	bool is_signal;
	size_t count;
	int link;

	if (!frame)
		return follow_frame_pointer(unwinding);
	link = dwarf_frame_info(frame, NULL, NULL, &is_signal);
	if (link < 0 || link >= DWARF_REGISTER_COUNT ||
	    dwarf_frame_cfa(frame, &operations, &count) ||
	    !evaluate(unwinding, operations, count, 0, &frame_address))
		return UNWIND_STUCK;
	caller.registers[STACK_POINTER] = frame_address;
	for (int i = 0; i < DWARF_REGISTER_COUNT; i++) {
		const enum unwind_result restored =
			restore(unwinding, frame, i, frame_address, &caller.registers[i]);

		result = i == link ? restored : result;
	}
	if (result != UNWOUND)
		return result;
	/* A signal interrupts an instruction, and not a call before it. */
	caller.address = call_before(caller.registers[link]) + is_signal;
	if (!caller.registers[link] ||
	    (caller.address == unwinding->address &&
	     caller.registers[STACK_POINTER] == unwinding->registers[STACK_POINTER]))
		return UNWIND_STUCK;
	*unwinding = caller;
	return UNWOUND;
}

static struct caller_rule rule_of(Dwarf_Frame *frame)
{
	static const struct caller_rule unknown = { .base = CALLER_UNKNOWN };
	Dwarf_Op storage[3], *saved, *frame_address;
	size_t saved_count, count;
	uint64_t base, offset, distance;

	if (dwarf_frame_register(frame, dwarf_frame_info(frame, NULL, NULL, NULL), storage, &saved,
				 &saved_count))
		return unknown;
	if (!saved && HOST_MACHINE == EM_AARCH64)
		return (struct caller_rule){ .base = CALLER_IN_LINK_REGISTER };
	if (!saved || saved_count != 2 || saved[0].atom != DW_OP_call_frame_cfa ||
	    saved[1].atom != DW_OP_plus_uconst || dwarf_frame_cfa(frame, &frame_address, &count) ||
	    !count || !is_based(frame_address, &base, &offset) ||
	    (base != STACK_POINTER && base != FRAME_POINTER))
		return unknown;
	distance = saved[1].number;
	base = base == STACK_POINTER ? CALLER_FROM_STACK_POINTER : CALLER_FROM_FRAME_POINTER;
	if (count == 1)
		return (struct caller_rule){ (int32_t)(offset + distance), .base = base };
	/* A function that realigns its stack keeps the old stack pointer in its frame. */
	if (count == 2 && frame_address[1].atom == DW_OP_deref)
		return (struct caller_rule){ (int32_t)offset, (int16_t)distance, base, true };
	return unknown;
}

struct caller_rule code_file_caller_rule(struct code_file *code, uint64_t address)
{
	Dwarf_Frame *frame = code_file_frame(code, address);
	const struct caller_rule rule = frame ? rule_of(frame) : (struct caller_rule){ 0 };

	free(frame);
	return rule;
}
