/*
 * A file of machine code that stays open, and what describes it: symbols (elf/symbols.h), lines
 * (dwarf/lines.h) and call frame information (dwarf/unwind.h). Each is read at first use.
 */
#pragma once

#include "dwarf/reader.h"
#include "elf/file.h"

/* The limits and the child process that open files share. A zeroed one is ready; it cannot move. */
struct code_files {
	struct elf_budget tables;
	struct dwarf_reader reader;
};

struct code_file {
	struct elf_file elf;
	struct code_files *files;
	struct dwarf_source source;
	struct elf_file *shared_file; /* what dwz has moved out of its DWARF */
	struct buffer inlined;        /* the reply to DWARF_REQUEST_INLINED, which is slow */
};

typedef VECTOR(uint64_t) code_address_vector;

/* Call it once all its files are closed. */
void code_files_free(struct code_files *files);
/* Whether some symbols or debug information have been left unread, or will be. */
bool code_files_hit_limit(const struct code_files *files);

/*
 * Borrows `fd`. `root` is as in struct elf_file. NULL for what is not an ELF file for this machine,
 * or when the open files have used up their budget.
 */
struct code_file *code_file_open(struct code_files *files, int fd, const char *path,
				 const char *root);
void code_file_close(struct code_file *code);
bool code_file_has_dwarf(const struct code_file *code);

/* As dwarf_reader_ask. */
bool code_file_ask(struct code_file *code, struct dwarf_request request, struct buffer *reply);
