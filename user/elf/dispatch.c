#include "elf/dispatch.h"

#include "elf/reading.h"
#include "elf/symbols.h"
#include "util/number.h"

#define CHUNK_SIZE ((ssize_t)(32 * KIB))
/* How far apart the instructions that prepare one call may be, in bytes. */
#define REACH 96
#define NEIGHBOURS 16
#define MAX_RELOCATIONS_SIZE (256 * MIB)
#define ADDRESS_SIZE 4 /* of the displacement in a call or a jump */

/* In these, 0x3b is PR_SET_SYSCALL_USER_DISPATCH and 0x9d is SYS_prctl. */
#define OPTION 0x3b
#define MOVE_TO_EDI "\xbf\x3b\0\0\0"
#define MOVE_TO_ESI "\xbe\x3b\0\0\0"
#define PUSH_AND_POP_RDI "\x6a\x3b\x5f" /* as -Os has it */
#define PUSH_AND_POP_RSI "\x6a\x3b\x5e"
#define PRCTL_TO_EDI "\xbf\x9d\0\0\0"
#define PRCTL_TO_EAX "\xb8\x9d\0\0\0"
#define ON_TO_ESI "\xbe\x01\0\0\0"
#define CALL "\xe8"
#define JUMP "\xe9"
#define CALL_THROUGH_SLOT "\xff\x15"
#define JUMP_THROUGH_SLOT "\xff\x25"
/* A PLT entry's jump comes after at most an endbr64 and a push of its index. */
#define PLT_ENTRY_SIZE 16

#define starts_with(code, pattern) (memcmp(code, pattern, sizeof(pattern) - 1) == 0)
#define find(code, size, pattern) memmem(code, size, pattern, sizeof(pattern) - 1)

struct search {
	struct elf_file file;
	size_t prctl_symbol; /* in the dynamic symbols; 0 if it is not imported */
};

static bool is_prctl_slot(const struct search *search, uint64_t address)
{
	vector_for_each(section, &search->file.sections) {
		const Elf64_Rela *relocations =
			section->header.sh_type == SHT_RELA && search->prctl_symbol
				? (const void *)elf_section_read(&search->file, section,
								 MAX_RELOCATIONS_SIZE)
				: NULL;

		for (size_t i = 0;
		     relocations && i < section->header.sh_size / sizeof(*relocations); i++) {
			if (relocations[i].r_offset == address)
				return ELF64_R_SYM(relocations[i].r_info) == search->prctl_symbol;
		}
	}
	return false;
}

/* `code`, which is at `address`, has an opcode of that size and then a displacement. */
static uint64_t target_of(const uint8_t *code, uint64_t address, size_t opcode_size)
{
	int32_t displacement;

	memcpy(&displacement, code + opcode_size, sizeof(displacement));
	return address + opcode_size + ADDRESS_SIZE + displacement;
}

/* Whether it is the PLT's entry for prctl, or in a static program prctl itself. */
static bool is_prctl(const struct search *search, uint64_t address)
{
	uint8_t code[2 * REACH] = { 0 };
	const uint8_t *jump;
	uint64_t offset;

	if (!elf_file_offset(&search->file, address, 1, PF_X, &offset))
		return false;
	read_without_lock(search->file.fd, code, sizeof(code), (off_t)offset);
	if (!search->prctl_symbol)
		return find(code, sizeof(code), PRCTL_TO_EAX);
	jump = find(code, PLT_ENTRY_SIZE, JUMP_THROUGH_SLOT);
	return jump && is_prctl_slot(search, target_of(jump, address + (jump - code), 2));
}

/* Any byte may start an instruction, as a false one would have to lead to prctl by chance. */
static bool calls_prctl(const struct search *search, const uint8_t *code, uint64_t address)
{
	for (const uint8_t *end = code + REACH; code < end; code++, address++) {
		if ((starts_with(code, CALL) || starts_with(code, JUMP)) &&
		    is_prctl(search, target_of(code, address, 1)))
			return true;
		if ((starts_with(code, CALL_THROUGH_SLOT) ||
		     starts_with(code, JUMP_THROUGH_SLOT)) &&
		    is_prctl_slot(search, target_of(code, address, 2)))
			return true;
	}
	return false;
}

/* As with inline assembly. */
static bool is_system_call(const uint8_t *code)
{
	return find(code - REACH, 2 * REACH, PRCTL_TO_EAX);
}

/* For a call that reaches prctl through a wrapper or a register: the next argument says "on". */
static bool has_mode(const uint8_t *code)
{
	return find(code - NEIGHBOURS, 2 * NEIGHBOURS, ON_TO_ESI);
}

/* `code` is the byte before an OPTION, and has 2 * REACH bytes on each side. */
static bool passes_option(const struct search *search, const uint8_t *code, uint64_t address)
{
	if (starts_with(code, MOVE_TO_EDI) || starts_with(code, PUSH_AND_POP_RDI))
		return calls_prctl(search, code, address) || is_system_call(code) || has_mode(code);
	return (starts_with(code, MOVE_TO_ESI) || starts_with(code, PUSH_AND_POP_RSI)) &&
	       find(code - REACH, 2 * REACH, PRCTL_TO_EDI);
}

static bool search_segment(const struct search *search, const Elf64_Phdr *segment)
{
	const size_t margin = 2 * REACH;
	uint8_t *window = memory_zeroed(1, CHUNK_SIZE + 2 * margin), *chunk = window + margin;
	ssize_t size = CHUNK_SIZE;
	bool is_found = false;

	for (uint64_t done = 0; !is_found && size >= CHUNK_SIZE && done < segment->p_filesz;
	     done += CHUNK_SIZE) {
		const uint8_t *end;

		memcpy(window, window + CHUNK_SIZE, margin);
		size = read_without_lock(search->file.fd, chunk, CHUNK_SIZE + margin,
					 (off_t)(segment->p_offset + done));
		end = chunk + (size < 0 ? 0 : size < CHUNK_SIZE ? size : CHUNK_SIZE);
		for (const uint8_t *at = chunk; !is_found && (at = memchr(at, OPTION, end - at));
		     at++)
			is_found = passes_option(search, at - 1,
						 segment->p_vaddr + done + (at - 1 - chunk));
	}
	free(window);
	return is_found;
}

bool elf_enables_dispatch(int fd)
{
	struct search search;
	struct error unused;
	bool may_call, is_found = false;

	if (elf_file_open(&search.file, fd, "", &unused))
		return false;
	search.prctl_symbol = elf_file_find_import(&search.file, "prctl");
	/* A program may have its own prctl, as when it is static or has a sanitizer linked in. */
	may_call = !search.file.is_library || search.prctl_symbol ||
		   elf_file_find_import(&search.file, "syscall");
	vector_for_each(segment, &search.file.segments) {
		if (may_call && !is_found && (segment->p_flags & PF_X))
			is_found = search_segment(&search, segment);
	}
	elf_file_close(&search.file);
	return is_found;
}
