#include "elf/go.h"

#include "util/number.h"

#define MAX_TABLE_SIZE (256 * MIB)
#define MAX_NAME_LENGTH 4096
#define MAGIC_OF_GO_1_18 0xfffffff0
#define MAGIC_OF_GO_1_20 0xfffffff1

/* The start of .gopclntab. The offsets are from there. */
struct table_header {
	uint32_t magic;
	uint32_t sizes;
	uint64_t function_count;
	uint64_t file_count;
	uint64_t text_start; /* 0 if the loader fills it in */
	uint64_t names_offset;
	uint64_t other_offsets[3];
	uint64_t rows_offset;
};

/* One more row follows the last function's, to give its end. */
struct function_row {
	uint32_t start;   /* from text_start */
	uint32_t details; /* from the first row; they begin with `start` and the name's offset */
};

static struct elf_section *find_table(const struct elf_file *file)
{
	return elf_file_section(file, ".gopclntab")
		       ?: elf_file_section(file, ".data.rel.ro.gopclntab");
}

bool elf_file_is_go(const struct elf_file *file)
{
	return elf_file_has_section(file, ".go.buildinfo") ||
	       elf_file_has_section(file, ".gopclntab") ||
	       elf_file_has_section(file, ".note.go.buildid");
}

static const struct table_header *read_table(struct elf_file *file)
{
	struct elf_section *section = find_table(file);
	const struct table_header *header =
		(const void *)elf_section_read(file, section, MAX_TABLE_SIZE);

	return header && section->header.sh_size >= sizeof(*header) &&
			       (header->magic == MAGIC_OF_GO_1_18 ||
				header->magic == MAGIC_OF_GO_1_20)
		       ? header
		       : NULL;
}

bool go_is_recent(struct elf_file *file)
{
	return read_table(file);
}

void go_visit_functions(struct elf_file *file,
			void (*visit)(void *context, const char *name, uint64_t address,
				      uint64_t size),
			void *context)
{
	const struct table_header *header = read_table(file);
	const char *bytes = (const char *)header;
	const uint64_t size = header ? find_table(file)->header.sh_size : 0;
	uint64_t name_bytes = 0;

	/* A guess at where the code starts could put a probe inside an instruction. */
	if (!header || !header->text_start || header->rows_offset > size ||
	    header->names_offset > size ||
	    header->function_count >= (size - header->rows_offset) / sizeof(struct function_row))
		return;
	elf_file_charge(file, size);
	for (uint64_t i = 0; i < header->function_count && name_bytes < MAX_TABLE_SIZE; i++) {
		struct function_row rows[2];
		uint64_t at;
		uint32_t name;
		size_t length;

		memcpy(rows, bytes + header->rows_offset + i * sizeof(*rows), sizeof(rows));
		at = header->rows_offset + rows[0].details + sizeof(rows->start);
		if (at + sizeof(name) > size)
			return;
		memcpy(&name, bytes + at, sizeof(name));
		at = header->names_offset + name;
		length = at < size ? strnlen(bytes + at, MAX_NAME_LENGTH) : 0;
		name_bytes += length;
		if (length && length < MAX_NAME_LENGTH && rows[0].start < rows[1].start)
			visit(context, bytes + at, header->text_start + rows[0].start,
			      rows[1].start - rows[0].start);
	}
}
