/*
 * An untrusted ELF file: its headers, and its sections, each of which is read at first use.
 *
 * libelf is not used here, because it can only read a file with pread, which another user can block
 * (see elf/reading.h), or map it, which raises SIGBUS if the file shrinks. Only 64-bit
 * little-endian files are accepted, so the headers are the plain structures of <elf.h>.
 */
#pragma once

#include <elf.h>
#include <stdbool.h>

#include "util/error.h"
#include "util/vector.h"

#if defined(__x86_64__)
#define HOST_MACHINE EM_X86_64
#else
#define HOST_MACHINE EM_AARCH64
#endif
#define IS_X86 (HOST_MACHINE == EM_X86_64)

#define ELF_NOTE_ALIGNMENT 4

/* The room that a note's name or body takes. */
static inline size_t elf_note_padded(size_t size)
{
	return (size + ELF_NOTE_ALIGNMENT - 1) / ELF_NOTE_ALIGNMENT * ELF_NOTE_ALIGNMENT;
}

/* Each table has a size limit, but a process can map thousands of files. This limits their sum. */
struct elf_budget {
	uint64_t used; /* bytes */
};

struct elf_section {
	Elf64_Shdr header;
	const char *name; /* "" if it cannot be read */
	char *data;       /* use elf_section_read */
	bool is_unreadable;
};

struct elf_file {
	int fd; /* borrowed, unless `owns_descriptor` */
	const char *path;
	/* Where separate debug files are looked for, besides our own root. May be NULL. */
	const char *root;
	bool owns_descriptor;
	uint16_t machine;
	uint64_t entry;
	bool is_library;
	uint64_t thread_block_size; /* of its thread-local variables, with the padding after them */
	VECTOR(Elf64_Phdr) segments; /* the loadable ones */
	VECTOR(struct elf_section) sections;
	VECTOR(struct elf_section *) sections_by_name; /* and then by index */
	struct symbol_table *symbols;                  /* see elf/symbols.h */
	struct elf_file *debug_file;                   /* see elf/debug_file.h */
	struct elf_file *mini_debug_file;
	bool has_sought_debug_file;
	VECTOR(void *) allocations; /* freed with the file */
	struct elf_budget *budget;  /* may be NULL */
	uint64_t charged_bytes;
};

/*
 * Borrows `fd` and `path`. Gives -ENOTSUP for a 32-bit file, and -ENOEXEC for anything else that is
 * not an executable or a library.
 */
int elf_file_open(struct elf_file *file, int fd, const char *path, struct error *error);
/* The same, with no path. It accepts an unlinked file too, which is what dwz's common files are. */
bool elf_file_open_any(struct elf_file *file, int fd);
/*
 * The same for a file that stays open: it takes over `fd`, even on failure, copies the strings, and
 * counts its memory in `budget`. `root` and `budget` may be NULL.
 */
bool elf_file_adopt(struct elf_file *file, int fd, const char *path, const char *root,
		    struct elf_budget *budget);
void elf_file_close(struct elf_file *file);
/* Closes and frees a file on the heap. It may be NULL. */
void elf_file_free(struct elf_file *file);

/* Has `memory` freed when the file is closed, and returns it. */
void *elf_file_keep(struct elf_file *file, void *memory);
/* Counts memory in the file's budget until it is closed. */
void elf_file_charge(struct elf_file *file, uint64_t bytes);
/* True for NULL. */
bool elf_budget_has_room(const struct elf_budget *budget);

/* These give NULL if there is no such section. */
struct elf_section *elf_file_section(const struct elf_file *file, const char *name);
struct elf_section *elf_file_section_at(const struct elf_file *file, size_t index);
/* The next one that has the same name. */
struct elf_section *elf_file_next_section(const struct elf_file *file,
					  const struct elf_section *section);
/* Whether the section exists and was not stripped of its contents. */
bool elf_file_has_section(const struct elf_file *file, const char *name);
/*
 * The section's sh_size bytes and a NUL, which last until the file is closed. NULL if `section` is
 * NULL, empty, compressed, unreadable or over `limit` bytes.
 */
const char *elf_section_read(const struct elf_file *file, struct elf_section *section,
			     size_t limit);

/* Where the file stores `size` bytes at `address`, in a segment that has all the PF_ `flags`. */
bool elf_file_offset(const struct elf_file *file, uint64_t address, size_t size, uint32_t flags,
		     uint64_t *offset);
/* The reverse, for code. */
bool elf_file_address(const struct elf_file *file, uint64_t offset, uint64_t *address);
bool elf_file_is_in_linkage_table(const struct elf_file *file, uint64_t address);
