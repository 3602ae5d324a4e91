/* Tells the places where a function's computed jumps land from data that it keeps in its code. */
#pragma once

#include "disasm/function_parts.h"

/* An address in the function that its code reads, or takes for anything but a jump. */
struct data_use {
	uint64_t address;
	bool is_read;
};

/* Set `file` and `parts`, and zero the rest. It puts MARK_CASE on the parts' bytes. */
struct jump_tables {
	struct elf_file *file;
	const struct parts *parts;
	VECTOR(struct data_use) data_uses;
	VECTOR(uint64_t) unread; /* addresses outside the function, each of which may be a table */
	size_t entries_read;
};

/* Call it for each instruction that is decoded. */
void jump_tables_note_reference(struct jump_tables *tables, uint64_t address,
				const struct instruction *instruction);
/* Whether a computed jump is known to land at `address`, which is in the function. */
bool jump_tables_lead_to(struct jump_tables *tables, uint64_t address);
/* Whether bytes that were decoded may be data after all. */
bool jump_tables_overlap_data(const struct jump_tables *tables);
void jump_tables_free(struct jump_tables *tables);
