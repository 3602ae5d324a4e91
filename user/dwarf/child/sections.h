/*
 * Gives libdw some of a file's sections, as an ELF image in memory. libelf cannot be left to read
 * the file itself, for the reasons in elf/file.h.
 */
#pragma once

#include <libelf.h>

#include "elf/file.h"

struct section_image {
	Elf *elf; /* NULL if there is no image */
	char *bytes;
};

/* There is none if a wanted section is unreadable, or if they decompress to over `limit` bytes. */
struct section_image section_image_read(const struct elf_file *file,
					bool (*is_wanted)(const struct elf_section *section),
					uint64_t limit);
void section_image_free(struct section_image *image);
