/* Where DWARF says that a parameter is at its function's first instruction. */
#pragma once

#include "dwarf/child/debug_info.h"
#include "dwarf/child/prototype_wire.h"

/* Sets its place and its words. PLACE_UNKNOWN if DWARF only says where it is later on. */
void location_at_entry(Dwarf_Die *function, Dwarf_Die *die, uint64_t entry,
		       struct parameter *parameter);
