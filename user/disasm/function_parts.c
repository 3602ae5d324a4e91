#include "disasm/function_parts.h"

#include "elf/reading.h"
#include "util/units.h"

#define MAX_PART_SIZE (4 * MIB)

/* The bytes come from the file, as those in memory may hold breakpoints. */
const char *parts_add(struct parts *parts, const struct elf_file *file, uint64_t start,
		      uint64_t size)
{
	struct part *part;
	uint64_t offset;

	if (parts->count == MAX_FUNCTION_PARTS)
		return "it is split into more than two parts";
	if (size > MAX_PART_SIZE)
		return "it is over 4 MiB long";
	if (!elf_file_offset(file, start, size, PF_X, &offset) || offset < sizeof(Elf64_Ehdr))
		return "it is not in the file's code";
	part = &parts->items[parts->count++];
	*part = (struct part){ start, size, memory_zeroed(size, 1), memory_zeroed(size, 1) };
	return read_exactly_without_lock(file->fd, part->bytes, size, offset) ? NULL
									      : PROBLEM_UNDECODABLE;
}

void parts_free(struct parts *parts)
{
	for (size_t i = 0; i < parts->count; i++) {
		free(parts->items[i].bytes);
		free(parts->items[i].marks);
	}
	parts->count = 0;
}

const struct part *parts_find(const struct parts *parts, uint64_t address)
{
	for (const struct part *part = parts->items; part < parts->items + parts->count; part++) {
		if (address - part->start < part->size)
			return part;
	}
	return NULL;
}

bool part_decode(const struct part *part, uint64_t address, struct instruction *instruction)
{
	const uint64_t offset = address - part->start;

	return offset < part->size &&
	       (HOST_MACHINE == EM_X86_64 ? instruction_decode_x86 : instruction_decode_arm64)(
		       part->bytes + offset, part->size - offset, address, instruction);
}
