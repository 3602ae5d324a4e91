/* Turns call frame information into a table that a BPF program can search. */
#pragma once

#include "dwarf/child/debug_info.h"
#include "dwarf/child/protocol.h"

/* Answers DWARF_REQUEST_UNWIND_ROWS. */
void rows_answer(struct debug_info *info, const struct dwarf_request *request,
		 struct buffer *reply);
