/* An ELF file that is not trusted. It is read, never mapped, so it may shrink under us safely. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

#include "util/error.h"
#include "util/vector.h"

#if defined(__x86_64__)
#define HOST_MACHINE EM_X86_64
#else
#define HOST_MACHINE EM_AARCH64
#endif

struct named_section {
	char name[24]; /* none with a longer name is ever looked for */
	size_t index;
};

struct elf_file {
	int fd; /* borrowed */
	const char *path;
	/* Where separate debug files are looked for, besides our own root. May be NULL. */
	const char *root;
	Elf *elf;
	uint16_t machine;
	uint64_t entry;
	bool is_library;
	uint64_t thread_block_size; /* of its thread-local variables, with the padding after them */
	VECTOR(GElf_Phdr) segments; /* the loadable ones */
	VECTOR(struct named_section) sections; /* by name, then index */
	struct symbol_table *symbols;          /* read at first use */
	struct elf_file *debug_file;
	bool has_sought_debug_file;
	uint64_t charged_bytes;
};

/* Gives -ENOEXEC for anything but a 64-bit executable or shared library. */
int elf_file_open(struct elf_file *file, int fd, const char *path, struct error *error);
void elf_file_close(struct elf_file *file);
/* Each table has a limit, but a process can map thousands of files. These count what all keep. */
void elf_file_charge(struct elf_file *file, uint64_t bytes);
bool elf_files_have_room(void);

/* The section of that name that follows `after`, or the first one for NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, Elf_Scn *after,
			  GElf_Shdr *header);
/* NULL for a section that is empty, unreadable or over `limit` bytes. */
Elf_Data *elf_section_data(Elf_Scn *section, size_t limit);
/* Readies a string table for elf_strptr. Fails where elf_section_data would. */
bool elf_file_read_strings(struct elf_file *file, size_t section, size_t limit);
/* Where the file stores `size` bytes at `address`, in a segment that has all the PF_ `flags`. */
bool elf_file_offset(const struct elf_file *file, uint64_t address, size_t size, uint32_t flags,
		     uint64_t *offset);
/* The reverse, for code. */
bool elf_file_address(const struct elf_file *file, uint64_t offset, uint64_t *address);
/* In hexadecimal, or NULL. The caller frees it. */
char *elf_file_build_id(const struct elf_file *file);
