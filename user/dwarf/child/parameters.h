/* Puts a function's prototype together: each parameter's name, its type, and where it is. */
#pragma once

#include "dwarf/child/protocol.h"
#include "dwarf/child/types.h"

/* Answers DWARF_REQUEST_PROTOTYPE. */
void parameters_answer(struct type_table table, Dwarf_Die *function,
		       const struct dwarf_request *request, struct buffer *reply);
