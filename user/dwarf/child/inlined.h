/* Counts the places where each function has been inlined. */
#pragma once

#include "dwarf/child/debug_info.h"

/* Answers DWARF_REQUEST_INLINED. */
void inlined_answer(struct debug_info *info, struct buffer *reply);
