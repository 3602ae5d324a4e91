/* Tells the places where a function's computed jumps land from data that it keeps in its code. */

#include "disasm/walk.h"
#include "elf/reading.h"

#define MAX_STEPS_TO_JUMP 16
#define MAX_CASES (1 << 20)
#define MAX_PADDING 128
#define TABLE_STEP 256

static bool mark_case(struct walk *walk, uint64_t address)
{
	struct part *part = part_at(walk, address);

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
		if (!decode(part, address, &next) || (next.reads_through & holders))
			return false;
		if (next.reads & holders)
			holders |= next.writes;
	}
	return (next.flow == FLOW_COMPUTED || next.flow == FLOW_SWITCH) && (next.reads & holders);
}

void cases_note_reference(struct walk *walk, uint64_t address,
			  const struct instruction *instruction)
{
	const uint64_t reference = instruction->reference;
	const bool is_relocatable = !walk->code->elf.segments.items[0].p_vaddr;

	if (!reference || (instruction->is_absolute && is_relocatable))
		return;
	if (!part_at(walk, reference))
		vector_push(&walk->tables, reference);
	else if (!instruction->loads && feeds_jump(part_at(walk, address), address, instruction))
		mark_case(walk, reference);
	else
		vector_push(&walk->data_uses, (struct data_use){ reference, instruction->loads });
}

/* Its entries are addresses, or distances from its start. Some may lead out of the function. */
static void read_table(struct walk *walk, uint64_t table, size_t entry_size)
{
	union {
		int32_t distances[TABLE_STEP];
		uint64_t addresses[TABLE_STEP];
	} entries;
	uint64_t offset;
	size_t misses = 0;
	ssize_t size;

	if (!elf_file_offset(&walk->code->elf, table, entry_size, PF_R, &offset))
		return;
	for (; (size = read_without_lock(walk->code->elf.fd, &entries, TABLE_STEP * entry_size,
					 (off_t)offset)) > 0;
	     offset += size) {
		for (size_t i = 0; i < size / entry_size; i++) {
			const uint64_t target = entry_size == sizeof(int32_t)
							? table + entries.distances[i]
							: entries.addresses[i];

			misses = mark_case(walk, target) ? 0 : misses + 1;
			if (walk->cases_read++ > MAX_CASES || misses > TABLE_STEP ||
			    !elf_file_offset(&walk->code->elf, target, 1, PF_X, &(uint64_t){ 0 }))
				return;
		}
	}
}

/*
 * On arm64 a table's address is built in steps, and its entries are scaled, so none is read. What
 * the assembler has marked as instructions is taken instead.
 */
bool cases_include(struct walk *walk, uint64_t address)
{
	const struct part *part = part_at(walk, address);

	if (HOST_MACHINE == EM_AARCH64)
		return (part->marks[address - part->start] & MARK_CASE) ||
		       elf_file_contents_at(&walk->code->elf, address) == CONTENTS_CODE;
	vector_for_each(table, &walk->tables) {
		read_table(walk, *table, sizeof(int32_t));
		read_table(walk, *table, sizeof(uint64_t));
	}
	walk->tables.count = 0;
	return part->marks[address - part->start] & MARK_CASE;
}

bool cases_overlap_data(struct walk *walk)
{
	vector_for_each(use, &walk->data_uses) {
		const struct part *part = part_at(walk, use->address);
		uint64_t offset = use->address - part->start;
		const uint8_t marks = part->marks[offset];
		struct instruction before;

		if (!(marks & (MARK_START | MARK_INSIDE)))
			continue;
		/* Data is often aligned, so padding may lie between it and the call. */
		for (; offset && !(part->marks[offset] & (MARK_AFTER_CALL | MARK_TARGET));
		     offset--) {
			if (use->address - part->start - offset > MAX_PADDING)
				return true;
			if ((part->marks[offset - 1] & MARK_START) &&
			    !(decode(part, part->start + offset - 1, &before) && before.is_padding))
				break;
		}
		if (use->is_read || (part->marks[offset] & MARK_AFTER_CALL) ||
		    (marks & (MARK_GUESSED | MARK_INSIDE)))
			return true;
	}
	return false;
}
