/* Decodes arm64. Every instruction is one word, and a few masks tell the branches from the rest. */
#include <string.h>

#include "disasm/instruction.h"
#include "util/memory.h"

#define INSTRUCTION_SIZE 4
#define ZERO_REGISTER 31
#define PAGE_SHIFT 12
#define CONDITION_NEVER 15 /* which, despite its name, always holds */

/* A class of instructions: those for which (word & mask) == value. */
struct pattern {
	uint32_t mask;
	uint32_t value;
};

static const struct pattern b_or_bl = { 0x7c000000, 0x14000000 };
static const struct pattern b_cond = { 0xff000000, 0x54000000 };
static const struct pattern cbz_or_tbz = { 0x7c000000, 0x34000000 };
static const struct pattern branch_to_register = { 0xfe000000, 0xd6000000 };
static const struct pattern plain_br_blr_or_ret = { 0xff9ffc1f, 0xd61f0000 };
static const struct pattern load_or_store = { 0x0a000000, 0x08000000 };
static const struct pattern with_index_register = { 0x3b200c00, 0x38200800 };
static const struct pattern load_literal = { 0x3b000000, 0x18000000 };
static const struct pattern copy_or_set_memory = { 0x3b200c00, 0x19000400 };
static const struct pattern ordered_or_exclusive = { 0x3f000000, 0x08000000 };
static const struct pattern exclusive = { 0x3f800000, 0x08000000 };
static const struct pattern system_access = { 0xff000000, 0xd5000000 };
static const struct pattern exception = { 0xff000000, 0xd4000000 };
static const struct pattern adrp = { 0x9f000000, 0x90000000 };
static const struct pattern add_immediate = { 0xffc00000, 0x91000000 };
static const struct pattern adr = { 0x9f000000, 0x10000000 };
static const struct pattern hint = { 0xfffff01f, 0xd503201f };
static const struct pattern nop = { 0xffffffff, 0xd503201f };
static const struct pattern bti = { 0xffffff3f, 0xd503241f };
static const struct pattern brk_trap = { 0xffe0001f, 0xd4200000 };
static const struct pattern udf = { 0xffff0000, 0 };

/* Fields of an instruction, by the architecture manual's names where it has one. */
struct field {
	uint8_t shift;
	uint8_t width;
};

static const struct field rt = { 0, 5 }, rn = { 5, 5 }, rm = { 16, 5 };
static const struct field imm14 = { 5, 14 }, imm19 = { 5, 19 }, imm26 = { 0, 26 };
static const struct field imm12 = { 10, 12 };
static const struct field immlo = { 29, 2 };
static const struct field cond = { 0, 4 };
static const struct field is_consistent = { 4, 1 }; /* bc.cond, not b.cond */
static const struct field is_link = { 31, 1 };      /* bl, not b */
static const struct field is_64_bit = { 31, 1 };
static const struct field is_bit_test = { 25, 1 }; /* tbz, not cbz */
static const struct field is_not_zero = { 24, 1 };
static const struct field b5 = { 31, 1 }, b40 = { 19, 5 }; /* the number of the tested bit */
static const struct field opc = { 21, 3 };

static bool matches(uint32_t word, struct pattern pattern)
{
	return (word & pattern.mask) == pattern.value;
}

static uint32_t field_of(uint32_t word, struct field field)
{
	return word >> field.shift & ((1U << field.width) - 1);
}

/* The field is a signed number of instructions. */
static uint64_t target_of(uint32_t word, uint64_t address, struct field field)
{
	const uint64_t sign = UINT64_C(1) << (field.width - 1);

	return address + INSTRUCTION_SIZE * ((field_of(word, field) ^ sign) - sign);
}

/* A bit for each state of N, Z, C and V in which the branch is taken. */
static uint16_t truth_table(unsigned int condition)
{
	const uint16_t overflow = 0xaaaa, carry = 0xcccc, zero = 0xf0f0, negative = 0xff00;
	const uint16_t not_less = ~(negative ^ overflow);
	const uint16_t tables[] = { zero,          carry,    negative,         overflow,
				    carry & ~zero, not_less, not_less & ~zero, UINT16_MAX };

	return condition & 1 && condition != CONDITION_NEVER ? ~tables[condition >> 1]
							     : tables[condition >> 1];
}

static struct operand register_in(uint32_t word, struct field field)
{
	const uint8_t number = field_of(word, field);

	return operand_in_register(number == ZERO_REGISTER ? REGISTER_NONE : number);
}

static void decode_branch_on_bits(uint32_t word, uint64_t address, struct instruction *instruction)
{
	const bool tests_one_bit = field_of(word, is_bit_test);

	instruction->flow = FLOW_BRANCH;
	instruction->target = target_of(word, address, tests_one_bit ? imm14 : imm19);
	instruction->test = field_of(word, is_not_zero) ? GUARD_NOT_ZERO : GUARD_ZERO;
	instruction->operand = register_in(word, rt);
	if (tests_one_bit)
		instruction->bits = UINT64_C(1)
				    << (field_of(word, b5) << b40.width | field_of(word, b40));
	else
		instruction->bits = field_of(word, is_64_bit) ? UINT64_MAX : UINT32_MAX;
}

/* The kernel cannot probe the forms that check a pointer's signature. */
static void decode_branch_to_register(uint32_t word, struct instruction *instruction)
{
	/* br, blr and ret */
	static const enum flow flows[] = { FLOW_COMPUTED, FLOW_CALL, FLOW_LEAVE };
	const uint32_t kind = field_of(word, opc);

	instruction->flow = kind < ARRAY_SIZE(flows) ? flows[kind] : FLOW_STOP;
	instruction->operand = register_in(word, rn);
	instruction->takes_probe = matches(word, plain_br_blr_or_ret);
	instruction->is_return =
		instruction->flow == FLOW_LEAVE && field_of(word, rn) == REGISTER_ARM64_LINK;
}

/* Nearly every instruction has its registers in the same three fields. */
static void note_registers(uint32_t word, struct instruction *instruction)
{
	const uint32_t first = 1U << field_of(word, rn), second = 1U << field_of(word, rm);

	instruction->reads = first | second;
	instruction->writes = matches(word, hint) ? 0 : 1U << field_of(word, rt);
	if (matches(word, load_or_store))
		instruction->reads_through =
			first | (matches(word, with_index_register) ? second : 0);
}

static void decode_other(uint32_t word, uint64_t address, struct instruction *instruction)
{
	instruction->loads = matches(word, load_literal);
	if (instruction->loads)
		instruction->reference = target_of(word, address, imm19);
	if (matches(word, adr))
		instruction->reference = target_of(word, address, imm19) + field_of(word, immlo);
	instruction->is_padding = matches(word, nop);
	instruction->is_exclusive = matches(word, exclusive);
	instruction->is_landing_pad = matches(word, bti);
	instruction->takes_probe =
		instruction->is_landing_pad ||
		!(matches(word, system_access) || matches(word, exception) || instruction->loads ||
		  matches(word, copy_or_set_memory) || matches(word, ordered_or_exclusive));
	if (matches(word, brk_trap) || matches(word, udf)) {
		instruction->flow = FLOW_STOP;
		instruction->takes_probe = false;
	}
}

bool instruction_decode_arm64(const uint8_t *bytes, size_t size, uint64_t address,
			      struct instruction *instruction)
{
	uint32_t word;

	if (size < INSTRUCTION_SIZE || address % INSTRUCTION_SIZE)
		return false;
	memcpy(&word, bytes, sizeof(word));
	*instruction = (struct instruction){ INSTRUCTION_SIZE, FLOW_NEXT, .takes_probe = true };
	note_registers(word, instruction);
	if (matches(word, b_or_bl)) {
		instruction->flow = field_of(word, is_link) ? FLOW_CALL : FLOW_JUMP;
		instruction->target = target_of(word, address, imm26);
	} else if (matches(word, b_cond)) {
		instruction->flow = FLOW_BRANCH;
		instruction->target = target_of(word, address, imm19);
		instruction->test = GUARD_FLAGS;
		instruction->bits = truth_table(field_of(word, cond));
		instruction->takes_probe = !field_of(word, is_consistent);
	} else if (matches(word, cbz_or_tbz)) {
		decode_branch_on_bits(word, address, instruction);
	} else if (matches(word, branch_to_register)) {
		decode_branch_to_register(word, instruction);
	} else {
		decode_other(word, address, instruction);
	}
	return true;
}

uint64_t instruction_complete_address_arm64(const uint8_t *bytes, uint64_t address,
					    uint64_t pages[ARM64_REGISTER_COUNT])
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	if (matches(word, adrp))
		pages[field_of(word, rt)] = ((address >> PAGE_SHIFT) + target_of(word, 0, imm19) +
					     field_of(word, immlo))
					    << PAGE_SHIFT;
	return matches(word, add_immediate) && pages[field_of(word, rn)]
		       ? pages[field_of(word, rn)] + field_of(word, imm12)
		       : 0;
}
