/* Copies libdw's call frame information into a form that the tracer can use without libdw. */
#pragma once

#include "dwarf/child/debug_info.h"

/* Answers DWARF_REQUEST_FRAME, from .eh_frame or else .debug_frame. */
void frames_answer(struct debug_info *info, uint64_t address, struct buffer *reply);
