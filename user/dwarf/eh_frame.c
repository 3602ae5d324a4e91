#include "dwarf/eh_frame.h"

#include <dwarf.h>

#include "util/varint.h"

/* .eh_frame_hdr and the entries of .eh_frame, in the one encoding that linkers write. */
static const uint8_t index_format[] = {
	1,                                  /* the version */
	DW_EH_PE_pcrel | DW_EH_PE_sdata4,   /* the address of .eh_frame */
	DW_EH_PE_udata4,                    /* the number of rows */
	DW_EH_PE_datarel | DW_EH_PE_sdata4, /* the rows */
};

/* Both are relative to the start of the index. */
struct index_row {
	int32_t start;
	int32_t entry;
};

struct index {
	uint8_t format[sizeof(index_format)];
	int32_t eh_frame;
	uint32_t row_count;
	struct index_row rows[]; /* by start */
};

struct entry_header {
	int32_t length; /* of the rest of the entry */
	uint32_t cie;
	int32_t start; /* relative to this field */
	uint32_t size;
	uint8_t augmentation_size;
} __attribute__((packed));

/* Returns the address of the last entry that starts at or before `address`, or 0. */
static uint64_t search_index(const struct elf_file *file, uint64_t address, uint64_t *start)
{
	struct elf_section *section = elf_file_section(file, ".eh_frame_hdr");
	const struct index *index =
		(const void *)elf_section_read(file, section, MAX_FRAME_TABLE_SIZE);
	size_t low = 0, high;

	if (!index || section->header.sh_size < sizeof(*index) ||
	    memcmp(index->format, index_format, sizeof(index_format)) != 0)
		return 0;
	high = (section->header.sh_size - sizeof(*index)) / sizeof(struct index_row);
	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (section->header.sh_addr + index->rows[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return 0;
	*start = section->header.sh_addr + index->rows[low - 1].start;
	return section->header.sh_addr + index->rows[low - 1].entry;
}

/* libdw does not give an entry's extent. This takes bounded time, so it needs no child. */
bool code_file_unwind_entry(const struct code_file *code, uint64_t address,
			    struct unwind_entry *entry)
{
	struct elf_section *section = elf_file_section(&code->elf, ".eh_frame");
	const char *entries = elf_section_read(&code->elf, section, MAX_FRAME_TABLE_SIZE);
	const uint64_t found = entries ? search_index(&code->elf, address, &entry->start) : 0;
	struct entry_header header;

	if (!found)
		return false;
	entry->offset = found - section->header.sh_addr;
	if (entry->offset >= section->header.sh_size ||
	    section->header.sh_size - entry->offset < sizeof(header))
		return false;
	memcpy(&header, entries + entry->offset, sizeof(header));
	entry->next_offset = entry->offset + sizeof(header.length) + header.length;
	entry->size = header.size;
	entry->has_handlers = header.augmentation_size != 0;
	return found + offsetof(struct entry_header, start) + header.start == entry->start &&
	       address - entry->start < entry->size;
}

bool code_file_add_handlers(struct code_file *code, const struct unwind_entry *entry,
			    code_address_vector *handlers)
{
	struct buffer reply = { 0 };
	struct cursor rest;

	if (!entry->has_handlers)
		return true;
	code_file_ask(code,
		      (struct dwarf_request){ DWARF_REQUEST_HANDLERS, .address = entry->start,
					      .entry_offset = entry->offset },
		      &reply);
	rest = cursor_over(reply.data, reply.length);
	for (uint64_t address; (address = cursor_number(&rest));)
		vector_push(handlers, address);
	buffer_free(&reply);
	return !rest.failed;
}
