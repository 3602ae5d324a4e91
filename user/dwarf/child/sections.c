#include "dwarf/child/sections.h"

#include <endian.h>
#include <zlib.h>
#include <zstd.h>

#include "elf/reading.h"
#include "util/text.h"

#define SECTION_ALIGNMENT 16
/* Section 0 is always empty. */
#define NAMES_INDEX 1
#define COMPRESSED_WITH_ZSTD 2 /* older headers lack ELFCOMPRESS_ZSTD */

/* The image is its ELF header, the wanted sections, their names, and the section headers. */
struct layout {
	VECTOR(Elf64_Shdr) headers;
	VECTOR(Elf64_Shdr) originals; /* of each wanted section */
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
	if (header.ch_size)
		return header.ch_size;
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

static void add_section(struct layout *layout, const struct elf_section *section, uint64_t size)
{
	Elf64_Shdr header = section->header;

	vector_push(&layout->originals, header);
	if (header.sh_flags & SHF_COMPRESSED)
		header.sh_size = size;
	if (strcmp(section->name, ".debug_str") == 0)
		header.sh_size += SPARE_STRING_SIZE;
	header.sh_flags &= ~SHF_COMPRESSED;
	header.sh_offset = reserve(layout, header.sh_size);
	header.sh_name = layout->names.length;
	buffer_add(&layout->names, section->name, strlen(section->name) + 1);
	vector_push(&layout->headers, header);
}

/* libelf would decompress zlib, but zstd only from 0.189 on. */
static bool read_section(int fd, const Elf64_Shdr *original, void *to, uint64_t room)
{
	const size_t size = original->sh_size;
	Elf64_Chdr *header;
	bool is_read;

	if (!(original->sh_flags & SHF_COMPRESSED))
		return read_exactly_without_lock(fd, to, size, original->sh_offset);
	header = memory_zeroed(size + sizeof(*header), 1);
	is_read = size >= sizeof(*header) &&
		  read_exactly_without_lock(fd, header, size, original->sh_offset);
	if (is_read && header->ch_type == COMPRESSED_WITH_ZSTD)
		is_read = !ZSTD_isError(
			ZSTD_decompress(to, room, header + 1, size - sizeof(*header)));
	else if (is_read)
		is_read = uncompress(to, &room, (const Bytef *)(header + 1),
				     size - sizeof(*header)) == Z_OK;
	free(header);
	return is_read;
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
	for (size_t i = 0; i < layout->originals.count; i++) {
		const Elf64_Shdr *section = &layout->headers.items[NAMES_INDEX + 1 + i];

		if (!read_section(file->fd, &layout->originals.items[i], bytes + section->sh_offset,
				  section->sh_size)) {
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
		fits = size <= limit && section->header.sh_size <= limit &&
		       layout.headers.count < SHN_LORESERVE;
		if (!fits)
			break;
		limit -= size;
		add_section(&layout, section, size);
	}
	image.bytes = fits && layout.originals.count ? fill_image(file, &layout) : NULL;
	elf_version(EV_CURRENT);
	image.elf = image.bytes ? elf_memory(image.bytes, layout.size) : NULL;
	vector_free(&layout.headers);
	vector_free(&layout.originals);
	buffer_free(&layout.names);
	return image;
}

Elf_Data *section_image_find(const struct section_image *image, const char *name)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		const char *own =
			elf_strptr(image->elf, NAMES_INDEX, elf64_getshdr(section)->sh_name);

		if (own && strcmp(own, name) == 0)
			return elf_getdata(section, NULL);
	}
	return NULL;
}

void section_image_free(struct section_image *image)
{
	elf_end(image->elf);
	free(image->bytes);
	*image = (struct section_image){ 0 };
}
