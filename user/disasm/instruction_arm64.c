/* Every instruction is one word, and a few masks tell the branches from the rest. */
#include <string.h>

#include "disasm/instruction.h"

#define ZERO_REGISTER 31

static uint64_t target_of(uint32_t word, uint64_t address, unsigned int shift, unsigned int width)
{
	const uint64_t sign = UINT64_C(1) << (width - 1);

	return address + 4 * (((word >> shift & (2 * sign - 1)) ^ sign) - sign);
}

/* A bit for each state of N, Z, C and V in which the branch is taken. */
static uint16_t truth_table(unsigned int condition)
{
	const uint16_t overflow = 0xaaaa, carry = 0xcccc, zero = 0xf0f0, negative = 0xff00;
	const uint16_t not_less = ~(negative ^ overflow);
	const uint16_t tables[] = { zero,          carry,    negative,         overflow,
				    carry & ~zero, not_less, not_less & ~zero, UINT16_MAX };

	return condition & 1 && condition != 15 ? ~tables[condition >> 1] : tables[condition >> 1];
}

static struct operand register_at(uint32_t word, unsigned int shift)
{
	const uint8_t number = word >> shift & 31;

	return operand_in_register(number == ZERO_REGISTER ? REGISTER_NONE : number);
}

static void decode_branch_on_bits(uint32_t word, uint64_t address, struct instruction *instruction)
{
	const bool tests_one_bit = word >> 25 & 1;

	instruction->flow = FLOW_BRANCH;
	instruction->target = target_of(word, address, 5, tests_one_bit ? 14 : 19);
	instruction->test = word >> 24 & 1 ? GUARD_NOT_ZERO : GUARD_ZERO;
	instruction->operand = register_at(word, 0);
	if (tests_one_bit)
		instruction->bits = UINT64_C(1) << ((word >> 26 & 32) | (word >> 19 & 31));
	else
		instruction->bits = word >> 31 ? UINT64_MAX : UINT32_MAX;
}

/* br, blr and ret. The kernel cannot probe the forms that check a pointer's signature. */
static void decode_branch_to_register(uint32_t word, struct instruction *instruction)
{
	static const enum flow flows[] = { FLOW_COMPUTED, FLOW_CALL, FLOW_LEAVE, FLOW_STOP };

	instruction->flow = word >> 23 & 1 ? FLOW_STOP : flows[word >> 21 & 3];
	instruction->operand = register_at(word, 5);
	instruction->takes_probe = (word & 0xff9ffc1f) == 0xd61f0000;
}

/* Nearly every instruction has its registers in the same three fields. */
static void note_registers(uint32_t word, struct instruction *instruction)
{
	const uint32_t first = 1U << (word >> 5 & 31), second = 1U << (word >> 16 & 31);
	const bool uses_memory = (word & 0x0a000000) == 0x08000000;
	const bool has_index = (word & 0x3b200c00) == 0x38200800;

	instruction->reads = first | second;
	instruction->writes = 1U << (word & 31);
	if (uses_memory)
		instruction->reads_through = first | (has_index ? second : 0);
}

static void decode_other(uint32_t word, uint64_t address, struct instruction *instruction)
{
	const bool is_system = (word & 0xff000000) == 0xd5000000;
	const bool is_exception = (word & 0xff000000) == 0xd4000000;
	const bool loads_literal = (word & 0x3b000000) == 0x18000000;
	const bool copies_memory = (word & 0x3b200c00) == 0x19000400;
	const bool is_ordered = (word & 0x3f000000) == 0x08000000;

	if (loads_literal)
		instruction->reference = target_of(word, address, 5, 19);
	/* adr */
	if ((word & 0x9f000000) == 0x10000000)
		instruction->reference = target_of(word, address, 5, 19) + (word >> 29 & 3);
	instruction->loads = loads_literal;
	instruction->is_padding = word == 0xd503201f;
	instruction->is_exclusive = is_ordered && !(word >> 23 & 1);
	instruction->is_landing_pad = (word & 0xffffff3f) == 0xd503241f;
	instruction->takes_probe =
		instruction->is_landing_pad ||
		!(is_system || is_exception || loads_literal || copies_memory || is_ordered);
	/* brk and udf */
	if ((word & 0xffe0001f) == 0xd4200000 || word >> 16 == 0) {
		instruction->flow = FLOW_STOP;
		instruction->takes_probe = false;
	}
}

bool instruction_decode_arm64(const uint8_t *bytes, size_t size, uint64_t address,
			      struct instruction *instruction)
{
	uint32_t word;

	if (size < sizeof(word) || address % sizeof(word))
		return false;
	memcpy(&word, bytes, sizeof(word));
	*instruction = (struct instruction){ sizeof(word), FLOW_NEXT, .takes_probe = true };
	note_registers(word, instruction);
	if ((word & 0x7c000000) == 0x14000000) {
		instruction->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
		instruction->target = target_of(word, address, 0, 26);
	} else if ((word & 0xff000000) == 0x54000000) {
		instruction->flow = FLOW_BRANCH;
		instruction->target = target_of(word, address, 5, 19);
		instruction->test = GUARD_FLAGS;
		instruction->bits = truth_table(word & 15);
		instruction->takes_probe = !(word & 16);
	} else if ((word & 0x7c000000) == 0x34000000) {
		decode_branch_on_bits(word, address, instruction);
	} else if ((word & 0xfe000000) == 0xd6000000) {
		decode_branch_to_register(word, instruction);
	} else {
		decode_other(word, address, instruction);
	}
	return true;
}
