/* Finds the functions and lines at an address in DWARF, through any inlining. */
#pragma once

#include <elfutils/libdw.h>

#include "util/buffer.h"

struct line_index;

/* `dwarf` may be NULL, and must outlast the index. */
struct line_index *line_index_new(Dwarf *dwarf);
void line_index_free(struct line_index *index);
/* Answers DWARF_REQUEST_PLACES. */
void line_index_answer(struct line_index *index, uint64_t address, struct buffer *reply);
