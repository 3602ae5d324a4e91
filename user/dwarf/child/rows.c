#include "dwarf/child/rows.h"

#include <dwarf.h>

#define MAX_ROWS 65536 /* in one reply */

struct based {
	unsigned int base; /* a register's number */
	int64_t offset;
};

static struct based read_based(const Dwarf_Op *operation)
{
	return operation->atom == DW_OP_bregx
		       ? (struct based){ operation->number, (int64_t)operation->number2 }
		       : (struct based){ operation->atom - DW_OP_breg0,
					 (int64_t)operation->number };
}

/*
 * Where a register is saved, from the CFA, or 0 if it is not. A signal's frame gives each place
 * from the register that the CFA is found by. Returns false if the register is undefined.
 */
static bool find_saved(Dwarf_Frame *frame, int number, struct based frame_address, int64_t *offset)
{
	Dwarf_Op storage[LIBDW_RULE_OPERATIONS] = { 0 }, *operations;
	size_t count;

	*offset = 0;
	if (dwarf_frame_register(frame, number, storage, &operations, &count) || !count)
		return !operations;
	if (count == 2 && operations[1].atom == DW_OP_plus_uconst)
		*offset = (int64_t)operations[1].number;
	else if (read_based(&operations[count - 1]).base == frame_address.base)
		*offset = (int64_t)((uint64_t)read_based(&operations[count - 1]).offset -
				    frame_address.offset);
	return true;
}

static struct unwind_row make_row(Dwarf_Frame *frame, Dwarf_Addr *end)
{
	int64_t return_offset, saved_offset;
	struct based frame_address;
	bool is_signal = false;
	Dwarf_Op *operations;
	size_t count;
	const int link = dwarf_frame_info(frame, NULL, end, &is_signal);

	if (dwarf_frame_cfa(frame, &operations, &count) || !count)
		return (struct unwind_row){ 0 };
	/*
	 * A linkage table's long expression is the same as its first operation, but in lazy
	 * binding.
	 */
	frame_address = read_based(operations);
	if (!find_saved(frame, link, frame_address, &return_offset))
		return (struct unwind_row){ .base = UNWIND_OUTERMOST };
	find_saved(frame, DWARF_FRAME_POINTER, frame_address, &saved_offset);
	if ((frame_address.base != DWARF_STACK_POINTER &&
	     (frame_address.base != DWARF_FRAME_POINTER || count > 1)) ||
	    (!return_offset && HOST_MACHINE == EM_X86_64))
		return (struct unwind_row){ 0 };
	return (struct unwind_row){
		.frame_offset = (int32_t)frame_address.offset,
		.return_offset = (int32_t)return_offset,
		.saved_offset =
			(int16_t)(saved_offset ? (uint64_t)saved_offset - return_offset : 0),
		.base = frame_address.base == DWARF_STACK_POINTER ? UNWIND_FROM_STACK_POINTER
								  : UNWIND_FROM_FRAME_POINTER,
		.is_signal = is_signal,
	};
}

/* libdw cannot list its entries, so each byte between two functions is tried. */
void rows_answer(struct debug_info *info, const struct dwarf_request *request, struct buffer *reply)
{
	Dwarf_CFI *eh_frame = debug_info_eh_frame(info);
	Dwarf_CFI *debug_frame = elf_file_has_section(debug_info_code(info), ".debug_frame")
					 ? dwarf_getcfi(debug_info_dwarf(info))
					 : NULL;
	uint64_t address = eh_frame || debug_frame ? request->address : request->end;
	struct unwind_row last = { .base = UINT8_MAX };

	for (size_t count = 0; address < request->end && count < MAX_ROWS;) {
		struct unwind_row row = { 0 };
		Dwarf_Addr end = 0;
		Dwarf_Frame *frame;

		if (!dwarf_cfi_addrframe(eh_frame, address, &frame) ||
		    !dwarf_cfi_addrframe(debug_frame, address, &frame)) {
			row = make_row(frame, &end);
			free(frame);
		}
		if (memcmp(&row, &last, sizeof(row)) != 0) {
			last = row;
			row.start = address - request->address;
			buffer_add(reply, &row, sizeof(row));
			count++;
		}
		address = end > address ? end : address + 1;
	}
	last = (struct unwind_row){ (address < request->end ? address : request->end) -
				    request->address };
	buffer_add(reply, &last, sizeof(last));
}
