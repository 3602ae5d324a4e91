#include "dwarf/child/sections.h"

#include <endian.h>

#include "elf/reading.h"
#include "util/text.h"

#define SECTION_ALIGNMENT 16
/* Section 0 is always empty. */
#define NAMES_INDEX 1

/* The image is its ELF header, the wanted sections, their names, and the section headers. */
struct layout {
	VECTOR(Elf64_Shdr) headers;
	VECTOR(uint64_t) file_offsets; /* of each wanted section */
	struct buffer names;
	size_t size;
};

static uint64_t decompressed_size(const struct elf_file *file, const struct elf_section *section)
{
	struct {
		char magic[4];
		uint64_t big_endian_size;
	} __attribute__((packed)) gnu_header = { 0 };
	Elf64_Chdr header = { 0 };
	uint64_t size = section->header.sh_size;

	if (section->header.sh_flags & SHF_COMPRESSED)
		read_exactly_without_lock(file->fd, &header, sizeof(header),
					  section->header.sh_offset);
	if (text_starts_with(section->name, ".zdebug"))
		read_exactly_without_lock(file->fd, &gnu_header, sizeof(gnu_header),
					  section->header.sh_offset);
	size = size > header.ch_size ? size : header.ch_size;
	return size > be64toh(gnu_header.big_endian_size) ? size
							  : be64toh(gnu_header.big_endian_size);
}

/* Leaves at least one zero after the bytes, as libdw lets a string run off its section's end. */
static uint64_t reserve(struct layout *layout, size_t size)
{
	const size_t start = layout->size;

	layout->size += size + SECTION_ALIGNMENT - size % SECTION_ALIGNMENT;
	return start;
}

static void add_section(struct layout *layout, const struct elf_section *section)
{
	Elf64_Shdr header = section->header;

	vector_push(&layout->file_offsets, header.sh_offset);
	header.sh_offset = reserve(layout, header.sh_size);
	header.sh_name = layout->names.length;
	buffer_add(&layout->names, section->name, strlen(section->name) + 1);
	vector_push(&layout->headers, header);
}

static char *fill_image(const struct elf_file *file, struct layout *layout)
{
	const size_t table_size = layout->headers.count * sizeof(Elf64_Shdr);
	const uint64_t names_offset = reserve(layout, layout->names.length);
	const Elf64_Ehdr header = {
		{ ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = file->machine,
		.e_version = EV_CURRENT,
		.e_shoff = reserve(layout, table_size),
		.e_ehsize = sizeof(header),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = layout->headers.count,
		.e_shstrndx = NAMES_INDEX,
	};
	char *bytes = memory_zeroed(layout->size, 1);

	layout->headers.items[NAMES_INDEX] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
							   .sh_offset = names_offset,
							   .sh_size = layout->names.length };
	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + names_offset, layout->names.data, layout->names.length);
	memcpy(bytes + header.e_shoff, layout->headers.items, table_size);
	for (size_t i = 0; i < layout->file_offsets.count; i++) {
		const Elf64_Shdr *section = &layout->headers.items[NAMES_INDEX + 1 + i];

		if (!read_exactly_without_lock(file->fd, bytes + section->sh_offset,
					       section->sh_size, layout->file_offsets.items[i])) {
			free(bytes);
			return NULL;
		}
	}
	return bytes;
}

struct section_image section_image_read(const struct elf_file *file,
					bool (*is_wanted)(const struct elf_section *section),
					uint64_t limit)
{
	struct layout layout = { .size = sizeof(Elf64_Ehdr) };
	struct section_image image = { 0 };
	bool fits = true;

	while (layout.headers.count <= NAMES_INDEX)
		vector_push(&layout.headers, (Elf64_Shdr){ 0 });
	buffer_add_char(&layout.names, '\0');
	vector_for_each(section, &file->sections) {
		uint64_t size;

		if (section->header.sh_type == SHT_NOBITS || !is_wanted(section))
			continue;
		size = decompressed_size(file, section);
		fits = size <= limit && layout.headers.count < SHN_LORESERVE;
		if (!fits)
			break;
		limit -= size;
		add_section(&layout, section);
	}
	image.bytes = fits && layout.file_offsets.count ? fill_image(file, &layout) : NULL;
	elf_version(EV_CURRENT);
	image.elf = image.bytes ? elf_memory(image.bytes, layout.size) : NULL;
	vector_free(&layout.headers);
	vector_free(&layout.file_offsets);
	buffer_free(&layout.names);
	return image;
}

void section_image_free(struct section_image *image)
{
	elf_end(image->elf);
	free(image->bytes);
	*image = (struct section_image){ 0 };
}
