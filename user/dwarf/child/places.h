/* Finds the functions and lines at an address in DWARF, through any inlining. */
#pragma once

#include "dwarf/child/debug_info.h"
#include "util/buffer.h"

struct line_index;

/* `info` must outlast the index. */
struct line_index *line_index_new(struct debug_info *info);
void line_index_free(struct line_index *index);
/* The function that `address` is in, leaving aside any that is inlined there. */
bool line_index_find_function(struct line_index *index, uint64_t address, Dwarf_Die *function);
/* Answers DWARF_REQUEST_PLACES. */
void line_index_answer(struct line_index *index, uint64_t address, struct buffer *reply);
