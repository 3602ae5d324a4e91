#include "symbolize/probe_places.h"

#include "disasm/function.h"
#include "elf/reading.h"

#define LONGEST_INSTRUCTION 15
#define MAX_LEGACY_PREFIXES 4
/* The first byte of each encoding of x86-64's vector instructions. */
#define VEX_2_BYTES 0xc5
#define VEX_3_BYTES 0xc4
#define EVEX_4_BYTES 0x62
/* Opcodes 0x70 to 0x7f are the short conditional jumps. */
#define SHORT_JUMP_ROW 7
#define X86_RET 0xc3
#define X86_REP_RET 0xc3f3
#define ARM64_RET 0xd65f03c0

/* Zeros stand for what is not in the file's code. */
struct instruction_bytes {
	uint8_t items[LONGEST_INSTRUCTION];
};

static struct instruction_bytes read_bytes(const struct elf_file *elf, uint64_t address)
{
	struct instruction_bytes bytes = { 0 };
	uint64_t offset;

	if (!elf_file_offset(elf, address, 1, PF_X, &offset) ||
	    read_without_lock(elf->fd, bytes.items, sizeof(bytes.items), (off_t)offset) <= 0)
		return (struct instruction_bytes){ 0 };
	return bytes;
}

static bool decode_at(const struct elf_file *elf, uint64_t address, struct instruction *instruction)
{
	return instruction_decode_x86(read_bytes(elf, address).items, LONGEST_INSTRUCTION, address,
				      instruction);
}

/* The opcode of a VEX or EVEX instruction, or -1 for any other. */
static int vector_opcode(const struct elf_file *elf, uint64_t address)
{
	/* The segment overrides, and the address size. */
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x67 };
	const struct instruction_bytes bytes = read_bytes(elf, address);
	const uint8_t *next = bytes.items;

	for (int count = 0;
	     count < MAX_LEGACY_PREFIXES && memchr(prefixes, *next, sizeof(prefixes)); count++)
		next++;
	return *next == VEX_2_BYTES    ? next[2]
	       : *next == VEX_3_BYTES  ? next[3]
	       : *next == EVEX_4_BYTES ? next[4]
				       : -1;
}

/*
 * Some kernels, 6.1 among them, take a vector instruction for the jump, call, return, nop or popf
 * that has its opcode, and do that in its place. So vmovq %xmm0,%rax is skipped as a jle.
 */
static bool is_emulated_wrongly(int opcode)
{
	static const uint8_t others[] = { 0x90, 0x9a, 0x9d, 0xc2, 0xc3, 0xca,
					  0xcb, 0xe8, 0xe9, 0xea, 0xeb };

	return opcode >= 0 &&
	       (opcode >> 4 == SHORT_JUMP_ROW || memchr(others, opcode, sizeof(others)));
}

/* Whether the function jumps back to `place` or before it, so that a probe there would fire more
 * often than the function is called. */
static bool loops_before(const struct elf_file *elf, const struct symbol *function, uint64_t place)
{
	struct instruction instruction;

	for (uint64_t at = function->address;
	     at - function->address < function->size && decode_at(elf, at, &instruction);
	     at += instruction.size) {
		if (instruction.target > function->address && instruction.target <= place)
			return true;
	}
	return false;
}

bool function_find_entry(const struct elf_file *elf, const struct symbol *function,
			 uint64_t *address)
{
	struct instruction instruction;
	uint32_t arguments = 0;

	*address = function->address;
	if (HOST_MACHINE != EM_X86_64 || !is_emulated_wrongly(vector_opcode(elf, *address)))
		return true;
	/* The kernel refuses some of the other vector instructions, so those are passed too. */
	for (int opcode; (opcode = vector_opcode(elf, *address)) >= 0;
	     *address += instruction.size) {
		if (!decode_at(elf, *address, &instruction))
			return false;
		if (instruction.writes && !is_emulated_wrongly(opcode))
			break;
		arguments |= instruction.reads | instruction.reads_through;
		if (instruction.writes & arguments)
			return false;
	}
	return *address - function->address < function->size &&
	       !loops_before(elf, function, *address);
}

static bool is_plain_return(const struct elf_file *elf, uint64_t address)
{
	uint32_t bytes;

	memcpy(&bytes, read_bytes(elf, address).items, sizeof(bytes));
	return HOST_MACHINE == EM_X86_64
		       ? (uint8_t)bytes == X86_RET || (uint16_t)bytes == X86_REP_RET
		       : bytes == ARM64_RET;
}

bool function_find_returns(struct code_file *code, const struct symbol *function,
			   code_address_vector *returns)
{
	const size_t count = returns->count;
	function_probe_vector probes = { 0 };
	bool only_returns = !function_find_probes(code, function, &probes);

	vector_for_each(probe, &probes) {
		if (!probe->is_exit)
			continue;
		only_returns &= is_plain_return(&code->elf, probe->address);
		vector_push(returns, probe->address);
	}
	vector_free(&probes);
	if (!only_returns)
		returns->count = count;
	return only_returns;
}
