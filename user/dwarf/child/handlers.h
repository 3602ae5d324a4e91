/* Finds where exceptions land in a function, from the table that C++, C and Rust all use. */
#pragma once

#include "dwarf/child/protocol.h"
#include "elf/file.h"

/* Answers DWARF_REQUEST_HANDLERS. */
void handlers_answer(const struct elf_file *file, const struct dwarf_request *request,
		     struct buffer *reply);
