#include "disasm/jump_tables.h"

#include "elf/reading.h"
#include "elf/symbols.h"

#define MAX_STEPS_TO_JUMP 16
#define MAX_ENTRIES (1 << 20)
#define MAX_PADDING 128
#define ENTRIES_PER_READ 256
/* A table is taken to have ended after this many entries in a row that lead elsewhere. */
#define MAX_MISSES 256

static bool mark_case(struct jump_tables *tables, uint64_t address)
{
	const struct part *part = parts_find(tables->parts, address);

	if (part)
		part->marks[address - part->start] |= MARK_CASE;
	return part;
}

/* Whether the address that `first` takes goes straight to a jump, with nothing read through it. */
static bool feeds_jump(const struct part *part, uint64_t address, const struct instruction *first)
{
	struct instruction next = *first;
	uint32_t holders = first->writes;

	for (int i = 0; i < MAX_STEPS_TO_JUMP && next.flow == FLOW_NEXT; i++) {
		address += next.size;
		if (!part_decode(part, address, &next) || (next.reads_through & holders))
			return false;
		if (next.reads & holders)
			holders |= next.writes;
	}
	return (next.flow == FLOW_COMPUTED || next.flow == FLOW_SWITCH) && (next.reads & holders);
}

void jump_tables_note_reference(struct jump_tables *tables, uint64_t address,
				const struct instruction *instruction)
{
	const uint64_t reference = instruction->reference;
	const bool is_relocatable = !tables->file->segments.items[0].p_vaddr;

	if (!reference || (instruction->is_absolute && is_relocatable))
		return;
	if (!parts_find(tables->parts, reference))
		vector_push(&tables->unread, reference);
	else if (!instruction->loads &&
		 feeds_jump(parts_find(tables->parts, address), address, instruction))
		mark_case(tables, reference);
	else
		vector_push(&tables->data_uses, (struct data_use){ reference, instruction->loads });
}

/*
 * A table's entries are addresses, or distances from its start. Some may lead out of the function.
 */
static void read_table(struct jump_tables *tables, uint64_t table, size_t entry_size)
{
	union {
		int32_t distances[ENTRIES_PER_READ];
		uint64_t addresses[ENTRIES_PER_READ];
	} entries;
	uint64_t offset;
	size_t misses = 0;
	ssize_t size;

	if (!elf_file_offset(tables->file, table, entry_size, PF_R, &offset))
		return;
	for (; (size = read_without_lock(tables->file->fd, &entries, ENTRIES_PER_READ * entry_size,
					 (off_t)offset)) > 0;
	     offset += size) {
		for (size_t i = 0; i < size / entry_size; i++) {
			const uint64_t target = entry_size == sizeof(int32_t)
							? table + entries.distances[i]
							: entries.addresses[i];

			misses = mark_case(tables, target) ? 0 : misses + 1;
			if (tables->entries_read++ > MAX_ENTRIES || misses > MAX_MISSES ||
			    !elf_file_offset(tables->file, target, 1, PF_X, &(uint64_t){ 0 }))
				return;
		}
	}
}

/*
 * On arm64 a table's address is built in steps, and its entries are scaled, so none is read. What
 * the assembler has marked as instructions is taken instead.
 */
bool jump_tables_lead_to(struct jump_tables *tables, uint64_t address)
{
	const struct part *part = parts_find(tables->parts, address);

	if (HOST_MACHINE == EM_AARCH64)
		return (part->marks[address - part->start] & MARK_CASE) ||
		       elf_file_contents_at(tables->file, address) == CONTENTS_CODE;
	vector_for_each(table, &tables->unread) {
		read_table(tables, *table, sizeof(int32_t));
		read_table(tables, *table, sizeof(uint64_t));
	}
	tables->unread.count = 0;
	return part->marks[address - part->start] & MARK_CASE;
}

bool jump_tables_overlap_data(const struct jump_tables *tables)
{
	vector_for_each(use, &tables->data_uses) {
		const struct part *part = parts_find(tables->parts, use->address);
		uint64_t offset = use->address - part->start;
		const uint8_t marks = part->marks[offset];
		struct instruction before;

		if (!(marks & (MARK_START | MARK_INSIDE)))
			continue;
		/* Data may follow a call that never returns, with padding in between. */
		for (; offset && !(part->marks[offset] & (MARK_AFTER_CALL | MARK_TARGET));
		     offset--) {
			if (use->address - part->start - offset > MAX_PADDING)
				return true;
			if ((part->marks[offset - 1] & MARK_START) &&
			    !(part_decode(part, part->start + offset - 1, &before) &&
			      before.is_padding))
				break;
		}
		if (use->is_read || (part->marks[offset] & MARK_AFTER_CALL) ||
		    (marks & (MARK_GUESSED | MARK_INSIDE)))
			return true;
	}
	return false;
}

void jump_tables_free(struct jump_tables *tables)
{
	vector_free(&tables->data_uses);
	vector_free(&tables->unread);
}
