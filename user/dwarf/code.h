/*
 * A file's code, and what describes it: symbols, call frame information and DWARF. Each is read at
 * first use. libdw is given only files that were opened here, and opens none itself.
 */
#pragma once

#include <elfutils/libdw.h>

#include "elf/file.h"

struct code_file {
	struct elf_file elf; /* it owns the descriptor, the path and the root */
	Dwarf_CFI *exception_frames;
	bool has_sought_exception_frames;
	Dwarf *dwarf;
	bool has_sought_dwarf;
	struct elf_file *shared_file; /* what dwz has moved out of the debug file */
	Dwarf *shared_dwarf;
	struct line_index *lines;
	bool is_given_up; /* it has used up the budget in dwarf/budget.h */
};

/* Borrows `fd`. NULL for what is not an ELF file for this machine. `root` may be NULL. */
struct code_file *code_file_open(int fd, const char *path, const char *root);
void code_file_close(struct code_file *code);

/* NULL if it has no debug information that can be used. For work within the budget. */
Dwarf *code_file_dwarf(struct code_file *code);
/* How to find the caller's registers at `address`, or NULL. The caller frees it. */
Dwarf_Frame *code_file_frame(struct code_file *code, uint64_t address);

/* A function or a part of one, as the table for exceptions has it. Stripping leaves that. */
struct unwind_entry {
	uint64_t start;
	uint64_t size;
	uint64_t place; /* in the table */
	uint64_t next_place;
	bool has_handlers;
};

bool code_file_unwind_entry(const struct code_file *code, uint64_t address,
			    struct unwind_entry *entry);

typedef VECTOR(uint64_t) code_address_vector;

/* Appends the places where exceptions land in it. Fails if its table cannot be read. */
bool code_file_add_handlers(struct code_file *code, const struct unwind_entry *entry,
			    code_address_vector *handlers);
bool code_file_is_go(const struct code_file *code);
