#include "query/probes/places.h"

#include "disasm/function.h"
#include "elf/reading.h"

#define LONGEST_INSTRUCTION 15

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
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x67 };
	const struct instruction_bytes bytes = read_bytes(elf, address);
	const uint8_t *next = bytes.items;

	for (int count = 0; count < 4 && memchr(prefixes, *next, sizeof(prefixes)); count++)
		next++;
	return *next == 0xc5 ? next[2] : *next == 0xc4 ? next[3] : *next == 0x62 ? next[4] : -1;
}

/*
 * Some kernels, 6.1 among them, take a vector instruction for the jump, call, return, nop or popf
 * that has its opcode, and do that in its place. So vmovq %xmm0,%rax is skipped as a jle.
 */
static bool is_mistaken(int opcode)
{
	static const uint8_t others[] = { 0x90, 0x9a, 0x9d, 0xc2, 0xc3, 0xca,
					  0xcb, 0xe8, 0xe9, 0xea, 0xeb };

	return opcode >= 0 && (opcode >> 4 == 7 || memchr(others, opcode, sizeof(others)));
}

/* Then a probe at `place` would fire more often than the function is called. */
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
	if (HOST_MACHINE != EM_X86_64 || !is_mistaken(vector_opcode(elf, *address)))
		return true;
	/* The kernel refuses some of the other vector instructions, so those are passed too. */
	for (int opcode; (opcode = vector_opcode(elf, *address)) >= 0;
	     *address += instruction.size) {
		if (!decode_at(elf, *address, &instruction))
			return false;
		if (instruction.writes && !is_mistaken(opcode))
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
	/* ret, and on x86-64 also rep ret. */
	return HOST_MACHINE == EM_X86_64 ? (uint8_t)bytes == 0xc3 || (uint16_t)bytes == 0xc3f3
					 : bytes == 0xd65f03c0;
}

bool function_find_returns(struct code_file *code, const struct symbol *function,
			   code_address_vector *returns)
{
	function_probe_vector places = { 0 };
	bool only_returns = !function_find_probes(code, function, &places);

	vector_for_each(place, &places) {
		if (!place->is_exit)
			continue;
		only_returns &= is_plain_return(&code->elf, place->address);
		vector_push(returns, place->address);
	}
	vector_free(&places);
	return only_returns;
}
