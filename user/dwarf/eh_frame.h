/* What a file's tables for exceptions say about its functions. Stripping leaves these tables. */
#pragma once

#include "dwarf/code.h"

/* The entry (FDE) in .eh_frame for a function, or for a part of one. */
struct unwind_entry {
	uint64_t start;
	uint64_t size;
	uint64_t offset; /* in .eh_frame */
	uint64_t next_offset;
	bool has_handlers;
};

bool code_file_unwind_entry(const struct code_file *code, uint64_t address,
			    struct unwind_entry *entry);
/* Appends the addresses where exceptions land in it. Fails if its table cannot be read. */
bool code_file_add_handlers(struct code_file *code, const struct unwind_entry *entry,
			    code_address_vector *handlers);
