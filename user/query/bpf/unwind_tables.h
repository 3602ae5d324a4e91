/*
 * The maps from which a query's programs unwind stacks (query/bpf/unwinder.h). A stack is a map's
 * key, so it has to be unwound in the kernel, where the recorder's is copied out.
 */
#pragma once

#include "symbolize/address_spaces.h"

#define UNWIND_MAX_ROWS (1 << 21)
#define UNWIND_MAX_MAPPINGS 512 /* of one process */

/* A process's value is an array of these, by address. Unused ones start at UINT64_MAX. */
struct unwind_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t bias; /* an address, less its offset in the file, by which the rows go */
	uint32_t first_row;
	uint32_t end_row; /* 0 for code that is meant to be unwound by frame pointers, as JIT code
			     is */
};

/* Zeroed, it has no maps, and stacks follow frame pointers. */
struct unwind_tables {
	int processes; /* by pid */
	int rows;
	struct unwind_row *row_memory;
	uint32_t row_count;
	struct unwind_file *files;
	bool has_warned;
};

int unwind_tables_open(struct unwind_tables *tables, bool has_many_processes);
/* Takes in the process's mappings as they were last read, and the rows of any file that is new. */
void unwind_tables_update(struct unwind_tables *tables, const struct address_spaces *address_spaces,
			  pid_t pid);
void unwind_tables_forget(const struct unwind_tables *tables, pid_t pid);
void unwind_tables_close(struct unwind_tables *tables);
