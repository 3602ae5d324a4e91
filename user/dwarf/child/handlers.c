#include "dwarf/child/handlers.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "util/text.h"
#include "util/varint.h"

/* In an entry of .eh_frame: after four 32-bit fields, and the size of its augmentation. */
#define HANDLERS_POINTER_OFFSET (4 * sizeof(uint32_t) + 1)
/* Of the augmentation "zPLR", the last two bytes give the encodings for L and R. */
#define HANDLERS_ENCODING_FROM_END 2

struct table {
	Elf_Data data;
	uint64_t address;
	struct cursor rest;
};

static bool open_table(const struct elf_file *file, const char *name, struct table *table)
{
	struct elf_section *section = elf_file_section(file, name);
	const char *bytes = elf_section_read(file, section, MAX_FRAME_TABLE_SIZE);

	if (bytes)
		*table = (struct table){ { (char *)bytes, .d_size = section->header.sh_size },
					 section->header.sh_addr,
					 cursor_over(bytes, section->header.sh_size) };
	return bytes;
}

static uint64_t take_encoded(struct table *table, uint8_t encoding)
{
	const uint64_t place = table->address + table->data.d_size - cursor_left(&table->rest);
	uint64_t value = 0;

	switch (encoding & ~DW_EH_PE_pcrel) {
	case DW_EH_PE_uleb128:
		value = cursor_number(&table->rest);
		break;
	case DW_EH_PE_udata4:
		value = cursor_fixed(&table->rest, 4);
		break;
	case DW_EH_PE_sdata4:
		value = (int32_t)cursor_fixed(&table->rest, 4);
		break;
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		value = cursor_fixed(&table->rest, 8);
		break;
	default:
		table->rest.failed = true;
	}
	return value && (encoding & DW_EH_PE_pcrel) ? place + value : value;
}

/* Finds the function's own table (its LSDA). The entry's CIE says how the pointer is encoded. */
static bool find_handlers(const struct elf_file *file, uint64_t entry_offset, uint64_t *address)
{
	static const unsigned char ident[EI_NIDENT] = {
		[EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB
	};
	Dwarf_CFI_Entry own, common;
	struct table frames;
	Dwarf_Off next;

	if (!open_table(file, ".eh_frame", &frames) || entry_offset >= frames.data.d_size ||
	    dwarf_next_cfi(ident, &frames.data, true, entry_offset, &next, &own) ||
	    dwarf_cfi_cie_p(&own) || own.fde.CIE_pointer >= frames.data.d_size ||
	    dwarf_next_cfi(ident, &frames.data, true, own.fde.CIE_pointer, &next, &common) ||
	    !dwarf_cfi_cie_p(&common) || !text_starts_with(common.cie.augmentation, "zPLR") ||
	    common.cie.augmentation_data_size < HANDLERS_ENCODING_FROM_END)
		return false;
	cursor_take(&frames.rest, entry_offset + HANDLERS_POINTER_OFFSET);
	*address = take_encoded(&frames,
				common.cie.augmentation_data[common.cie.augmentation_data_size -
							     HANDLERS_ENCODING_FROM_END]);
	return !frames.rest.failed;
}

static bool add_handlers(const struct elf_file *file, const struct dwarf_request *request,
			 struct buffer *reply)
{
	uint64_t address, base = request->address, size;
	size_t count = 0;
	struct table table;
	uint8_t encoding;

	if (!find_handlers(file, request->entry_offset, &address))
		return false;
	if (!address)
		return true;
	if (!open_table(file, ".gcc_except_table", &table))
		return false;
	cursor_take(&table.rest, address - table.address);
	encoding = cursor_fixed(&table.rest, 1);
	if (encoding != DW_EH_PE_omit)
		base = take_encoded(&table, encoding);
	/* The table of types is skipped. */
	if (cursor_fixed(&table.rest, 1) != DW_EH_PE_omit)
		cursor_number(&table.rest);
	encoding = cursor_fixed(&table.rest, 1);
	size = cursor_number(&table.rest);
	if (table.rest.failed || size > cursor_left(&table.rest))
		return false;
	/* Each row is a range of calls, where they land, and what is caught there. */
	for (const size_t end = cursor_left(&table.rest) - size;
	     !table.rest.failed && cursor_left(&table.rest) > end; cursor_number(&table.rest)) {
		take_encoded(&table, encoding);
		take_encoded(&table, encoding);
		address = take_encoded(&table, encoding);
		if (!address)
			continue;
		if (!(base + address) || ++count > DWARF_MAX_HANDLERS)
			return false;
		wire_add_number(reply, base + address);
	}
	return !table.rest.failed;
}

void handlers_answer(const struct elf_file *file, const struct dwarf_request *request,
		     struct buffer *reply)
{
	const size_t start = reply->length;

	if (add_handlers(file, request, reply))
		wire_add_number(reply, 0);
	else
		reply->length = start;
}
