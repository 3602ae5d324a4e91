/*
 * Gives libdw some of a file's sections, as an ELF image in memory. libelf cannot be left to read
 * the file itself, for the reasons in elf/file.h.
 */
#pragma once

#include <libelf.h>

#include "elf/file.h"

/* So many zeros are added to the end of .debug_str, for a string of our own. */
#define SPARE_STRING_SIZE 32

struct section_image {
	Elf *elf; /* NULL if there is no image */
	char *bytes;
};

/* There is none if a wanted section is unreadable, or if they decompress to over `limit` bytes. */
struct section_image section_image_read(const struct elf_file *file,
					bool (*is_wanted)(const struct elf_section *section),
					uint64_t limit);
/* A section's bytes, which may be changed, or NULL. */
Elf_Data *section_image_find(const struct section_image *image, const char *name);
void section_image_free(struct section_image *image);
