#include "symbolize/probe_places.h"

#include <sys/param.h>

#include "disasm/instruction.h"
#include "elf/go.h"
#include "elf/reading.h"
#include "util/text.h"

#define LONGEST_INSTRUCTION 15
#define MAX_SEARCHED_SIZE 65536
#define MAX_PADDING 64
/* In instructions: a check of the stack has up to two branches, and then spills the arguments. */
#define MAX_GO_CHECK_LENGTH 8
#define MAX_GO_SPILL_LENGTH 48
#define MAX_LEGACY_PREFIXES 4
/* The first byte of each encoding of x86-64's vector instructions. */
#define VEX_2_BYTES 0xc5
#define VEX_3_BYTES 0xc4
#define EVEX_4_BYTES 0x62
/* Opcodes 0x70 to 0x7f are the short conditional jumps. */
#define SHORT_JUMP_ROW 7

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
	return (HOST_MACHINE == EM_X86_64 ? instruction_decode_x86 : instruction_decode_arm64)(
		read_bytes(elf, address).items, LONGEST_INSTRUCTION, address, instruction);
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
	static const uint8_t others[] = {
		0x90,                   /* nop */
		0x9d,                   /* popf */
		0x9a, 0xe8,             /* call */
		0xc2, 0xc3, 0xca, 0xcb, /* ret */
		0xe9, 0xea, 0xeb,       /* jmp */
	};

	return opcode >= 0 &&
	       (opcode >> 4 == SHORT_JUMP_ROW || memchr(others, opcode, sizeof(others)));
}

static bool jumps_between(const struct elf_file *elf, const struct symbol *function, uint64_t first,
			  uint64_t last)
{
	struct instruction instruction;

	for (uint64_t at = function->address;
	     at - function->address < MIN(function->size, MAX_SEARCHED_SIZE) &&
	     decode_at(elf, at, &instruction);
	     at += instruction.size) {
		if (instruction.flow != FLOW_CALL && instruction.target >= first &&
		    instruction.target <= last)
			return true;
	}
	return false;
}

/* Only padding lies between two functions, and a call that comes last never returns. */
static bool runs_into(const struct elf_file *elf, const struct symbol *function, uint64_t next)
{
	struct instruction instruction = { .flow = FLOW_CALL };
	uint64_t at = function->address;

	if (next - (at + function->size) >= MAX_PADDING)
		return false;
	while (at - function->address < MIN(function->size, MAX_SEARCHED_SIZE) &&
	       decode_at(elf, at, &instruction))
		at += instruction.size;
	return instruction.flow == FLOW_NEXT;
}

bool function_goes_into(const struct elf_file *elf, const struct symbol *function, uint64_t first,
			uint64_t last)
{
	return jumps_between(elf, function, first, last) || runs_into(elf, function, first);
}

bool function_loops_to(const struct elf_file *elf, const struct symbol *function, uint64_t address)
{
	return jumps_between(elf, function, address, address);
}

/* The kernel refuses some of the vector instructions that it does not run wrongly. */
static bool skip_vector_instructions(const struct elf_file *elf, const struct symbol *function,
				     uint64_t *address)
{
	struct instruction instruction;
	uint32_t arguments = 0;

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
	       !jumps_between(elf, function, function->address + 1, *address);
}

static bool grows_go_stack(struct elf_file *elf, uint64_t address)
{
	struct instruction instruction = { .flow = FLOW_NEXT };
	const struct symbol *callee;

	for (int i = 0; i < MAX_GO_SPILL_LENGTH && instruction.flow == FLOW_NEXT &&
			decode_at(elf, address, &instruction);
	     i++)
		address += instruction.size;
	callee = instruction.flow == FLOW_CALL ? elf_file_function_at(elf, instruction.target)
					       : NULL;
	return callee && text_starts_with(callee->name, "runtime.morestack");
}

/* A Go function checks its stack first, and starts again once that has been grown. */
static uint64_t skip_go_stack_check(struct elf_file *elf, uint64_t address)
{
	struct instruction instruction;
	uint64_t entry = address;

	for (int i = 0; i < MAX_GO_CHECK_LENGTH && decode_at(elf, address, &instruction); i++) {
		address += instruction.size;
		if (instruction.flow == FLOW_BRANCH && grows_go_stack(elf, instruction.target))
			entry = address;
		else if (instruction.flow != FLOW_NEXT)
			break;
	}
	return entry;
}

bool function_find_entry(struct elf_file *elf, const struct symbol *function, uint64_t *address)
{
	const uint64_t start = elf_file_is_go(elf) ? skip_go_stack_check(elf, function->address)
						   : function->address;
	const int opcode = HOST_MACHINE == EM_X86_64 ? vector_opcode(elf, start) : -1;

	*address = start;
	if (opcode < 0 || skip_vector_instructions(elf, function, address))
		return true;
	*address = start;
	return !is_emulated_wrongly(opcode);
}

bool address_takes_probe(const struct elf_file *elf, uint64_t address)
{
	struct instruction instruction;

	return decode_at(elf, address, &instruction) && instruction.takes_probe;
}
