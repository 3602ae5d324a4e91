/* Decodes x86-64 with Zydis. */
#include <Zydis/Zydis.h>

#include "disasm/instruction.h"

/* The prefixes for ES, CS, SS and DS differ only in these bits. */
#define PREFIX_ES 0x26
#define PREFIX_SEGMENT_BITS 0x18
/* The opcode of a conditional jump is one of these, with the condition in its low bits. */
#define OPCODE_SHORT_JCC 0x70
#define OPCODE_NEAR_JCC 0x80
#define OPCODE_RET 0xc3
#define CONDITION_BITS 0x0f

/* The kernel refuses these, or would step through them a part at a time. */
#define UNPROBED_PREFIXES                                                       \
	(ZYDIS_ATTRIB_HAS_LOCK | ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | \
	 ZYDIS_ATTRIB_HAS_REPNE | ZYDIS_ATTRIB_IS_PRIVILEGED)

static bool has_old_segment_prefix(const ZydisDecodedInstruction *decoded)
{
	for (size_t i = 0; i < decoded->raw.prefix_count; i++) {
		if ((decoded->raw.prefixes[i].value & ~PREFIX_SEGMENT_BITS) == PREFIX_ES)
			return true;
	}
	return false;
}

/*
 * Some kernels take a VEX or EVEX instruction for a jump or a nop. A nop may be a USDT site with a
 * semaphore, or one that the kernel patches into a call.
 */
static bool takes_probe(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_NOP:
	case ZYDIS_CATEGORY_WIDENOP:
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSTEM:
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_IO:
	case ZYDIS_CATEGORY_IOSTRINGOP:
		return false;
	default:
		break;
	}
	return decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
	       decoded->opcode_map <= ZYDIS_OPCODE_MAP_0F &&
	       !(decoded->attributes & UNPROBED_PREFIXES) && !has_old_segment_prefix(decoded) &&
	       decoded->mnemonic != ZYDIS_MNEMONIC_PUSHFQ &&
	       decoded->mnemonic != ZYDIS_MNEMONIC_POPFQ &&
	       decoded->mnemonic != ZYDIS_MNEMONIC_XBEGIN;
}

/* A bit for each state of the flags, as bpf/jumps.h packs them, in which the jump is taken. */
static uint32_t truth_table(unsigned int condition)
{
	const uint32_t carry = 0xaaaaaaaa, parity = 0xcccccccc, zero = 0xf0f0f0f0,
		       sign = 0xff00ff00, overflow = 0xffff0000;
	const uint32_t tables[] = { overflow,
				    carry,
				    zero,
				    carry | zero,
				    sign,
				    parity,
				    sign ^ overflow,
				    (sign ^ overflow) | zero };

	return condition & 1 ? ~tables[condition >> 1] : tables[condition >> 1];
}

static bool find_register(ZydisRegister name, uint8_t *number)
{
	/* In the order of the instruction set's numbers. */
	static const uint8_t saved_at[] = {
		REGISTER_X86_AX,  REGISTER_X86_CX,  REGISTER_X86_DX,  REGISTER_X86_BX,
		REGISTER_X86_SP,  REGISTER_X86_BP,  REGISTER_X86_SI,  REGISTER_X86_DI,
		REGISTER_X86_R8,  REGISTER_X86_R9,  REGISTER_X86_R10, REGISTER_X86_R11,
		REGISTER_X86_R12, REGISTER_X86_R13, REGISTER_X86_R14, REGISTER_X86_R15,
	};
	const bool is_general = name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15;

	*number = is_general ? saved_at[name - ZYDIS_REGISTER_RAX] : REGISTER_NONE;
	return is_general || name == ZYDIS_REGISTER_NONE;
}

static bool find_operand(const ZydisDecodedOperand *target, struct operand *operand)
{
	*operand = operand_in_register(REGISTER_NONE);
	if (target->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return find_register(target->reg.value, &operand->base);
	operand->form = OPERAND_MEMORY;
	operand->displacement = target->mem.disp.value;
	operand->index_shift = target->mem.scale ? __builtin_ctz(target->mem.scale) : 0;
	return target->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	       target->mem.segment != ZYDIS_REGISTER_FS &&
	       target->mem.segment != ZYDIS_REGISTER_GS &&
	       find_register(target->mem.base, &operand->base) &&
	       find_register(target->mem.index, &operand->index);
}

static enum flow flow_of_jump(const ZydisDecodedInstruction *decoded,
			      const ZydisDecodedOperand *target, struct instruction *instruction)
{
	if (decoded->raw.imm[0].is_relative)
		return FLOW_JUMP;
	if (decoded->attributes & ZYDIS_ATTRIB_HAS_NOTRACK)
		return FLOW_SWITCH;
	if (target->type == ZYDIS_OPERAND_TYPE_MEMORY && target->mem.base == ZYDIS_REGISTER_RIP)
		return FLOW_LEAVE;
	instruction->takes_probe &= find_operand(target, &instruction->operand);
	return FLOW_COMPUTED;
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *target,
			 struct instruction *instruction)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return FLOW_CALL;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_LEAVE;
	case ZYDIS_MNEMONIC_JMP:
		return flow_of_jump(decoded, target, instruction);
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		instruction->takes_probe = false;
		return FLOW_STOP;
	default:
		break;
	}
	if (!decoded->raw.imm[0].is_relative)
		return FLOW_NEXT;
	/* The others, such as jrcxz and loop, test more than the flags. */
	if ((decoded->opcode & ~CONDITION_BITS) ==
	    (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F ? OPCODE_NEAR_JCC : OPCODE_SHORT_JCC)) {
		instruction->test = GUARD_FLAGS;
		instruction->bits = truth_table(decoded->opcode & CONDITION_BITS);
	}
	return FLOW_BRANCH;
}

static uint32_t register_bit(ZydisRegister name)
{
	name = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15
		       ? 1U << (name - ZYDIS_REGISTER_RAX)
		       : 0;
}

static void note_memory(const ZydisDecodedOperand *operand, uint64_t next,
			struct instruction *instruction)
{
	const bool loads = operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN;
	const bool is_relative = operand->mem.base == ZYDIS_REGISTER_RIP;

	*(loads ? &instruction->reads_through : &instruction->reads) |=
		register_bit(operand->mem.base) | register_bit(operand->mem.index);
	if (!is_relative && operand->mem.disp.value < LOWEST_ADDRESS)
		return;
	instruction->reference = operand->mem.disp.value + (is_relative ? next : 0);
	instruction->is_absolute = !is_relative;
	instruction->loads = loads;
}

static void note_operand(const ZydisDecodedOperand *operand, uint64_t next,
			 struct instruction *instruction)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		note_memory(operand, next, instruction);
	} else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
			instruction->reads |= register_bit(operand->reg.value);
		if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
			instruction->writes |= register_bit(operand->reg.value);
	} else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !operand->imm.is_relative &&
		   operand->imm.value.s >= LOWEST_ADDRESS && !instruction->reference) {
		instruction->reference = operand->imm.value.u;
		instruction->is_absolute = true;
	}
}

bool instruction_decode_x86(const uint8_t *bytes, size_t size, uint64_t address,
			    struct instruction *instruction)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
		return false;
	*instruction = (struct instruction){
		.size = decoded.length,
		.takes_probe = takes_probe(&decoded),
		.is_landing_pad = decoded.mnemonic == ZYDIS_MNEMONIC_ENDBR64,
		.is_return = decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT &&
			     decoded.opcode == OPCODE_RET,
		.is_padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP ||
			      decoded.mnemonic == ZYDIS_MNEMONIC_INT3,
	};
	for (size_t i = 0; !instruction->is_padding && i < decoded.operand_count; i++)
		note_operand(&operands[i], address + decoded.length, instruction);
	if (decoded.raw.imm[0].is_relative)
		instruction->target = address + decoded.length + decoded.raw.imm[0].value.u;
	instruction->flow = flow_of(&decoded, operands, instruction);
	/* The kernel refuses a branch of 16 bits, and far ones change more than the address. */
	if (instruction->flow != FLOW_NEXT &&
	    ((decoded.attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) ||
	     decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR))
		instruction->takes_probe = false;
	return true;
}
