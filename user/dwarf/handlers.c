/* Reads where exceptions land in a function, from the table that C++, C and Rust all use. */
#include <dwarf.h>

#include "dwarf/budget.h"
#include "util/number.h"
#include "util/text.h"
#include "util/varint.h"

#define MAX_TABLE_SIZE (256 * MIB)
#define HANDLERS_POINTER_AT 17 /* in an unwind entry */

struct table {
	Elf_Data *data;
	uint64_t address;
	struct cursor rest;
};

static bool open_table(const struct code_file *code, const char *name, struct table *table)
{
	GElf_Shdr header = { 0 };

	table->data =
		elf_section_data(elf_file_section(&code->elf, name, NULL, &header), MAX_TABLE_SIZE);
	table->address = header.sh_addr;
	if (table->data)
		table->rest = cursor_over(table->data->d_buf, table->data->d_size);
	return table->data;
}

static uint64_t take_encoded(struct table *table, uint8_t encoding)
{
	const uint64_t place = table->address + table->data->d_size - cursor_left(&table->rest);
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

/* The entry's CIE says how its pointer is encoded. */
static bool find_handlers(const struct code_file *code, const struct unwind_entry *entry,
			  uint64_t *address)
{
	const unsigned char *ident = (const unsigned char *)elf_getident(code->elf.elf, NULL);
	Dwarf_CFI_Entry own, common;
	struct table frames;
	Dwarf_Off next;

	if (!open_table(code, ".eh_frame", &frames) || entry->place >= frames.data->d_size ||
	    dwarf_next_cfi(ident, frames.data, true, entry->place, &next, &own) ||
	    dwarf_cfi_cie_p(&own) || own.fde.CIE_pointer >= frames.data->d_size ||
	    dwarf_next_cfi(ident, frames.data, true, own.fde.CIE_pointer, &next, &common) ||
	    !dwarf_cfi_cie_p(&common) || !text_starts_with(common.cie.augmentation, "zPLR") ||
	    common.cie.augmentation_data_size < 2)
		return false;
	cursor_take(&frames.rest, entry->place + HANDLERS_POINTER_AT);
	*address = take_encoded(
		&frames, common.cie.augmentation_data[common.cie.augmentation_data_size - 2]);
	return !frames.rest.failed;
}

static bool add_handlers(const struct code_file *code, const struct unwind_entry *entry,
			 code_address_vector *handlers)
{
	uint64_t address, base = entry->start, size;
	struct table table;
	uint8_t encoding;

	if (!find_handlers(code, entry, &address))
		return false;
	if (!address)
		return true;
	if (!open_table(code, ".gcc_except_table", &table))
		return false;
	cursor_take(&table.rest, address - table.address);
	encoding = cursor_fixed(&table.rest, 1);
	if (encoding != DW_EH_PE_omit)
		base = take_encoded(&table, encoding);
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
		if (address)
			vector_push(handlers, base + address);
	}
	return !table.rest.failed;
}

struct handler_search {
	const struct code_file *code;
	const struct unwind_entry *entry;
	code_address_vector *handlers;
	bool is_whole;
};

static void search_handlers(void *context)
{
	struct handler_search *search = context;

	search->is_whole = add_handlers(search->code, search->entry, search->handlers);
}

/* Every function of a file can name the same huge table. */
bool code_file_add_handlers(struct code_file *code, const struct unwind_entry *entry,
			    code_address_vector *handlers)
{
	struct handler_search search = { code, entry, handlers };

	return !entry->has_handlers ||
	       (code_file_within_budget(code, search_handlers, &search) && search.is_whole);
}
