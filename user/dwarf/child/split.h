/* Split DWARF, in which a unit's entries are in a .dwo file that its skeleton names. */
#pragma once

#include <elfutils/libdw.h>

#include "dwarf/child/sections.h"

/* Where a .dwo file is looked for, besides the folder that it was compiled in. */
struct split_folders {
	const char *root;    /* of the process, or "" */
	const char *program; /* the path of the file that has the skeleton */
};

/*
 * Replaces a skeleton with its split unit, and leaves any other unit as it is. `image` has the
 * skeleton. Call it once for a unit, as it changes the skeleton.
 */
bool split_unit_find(const struct section_image *image, struct split_folders folders,
		     Dwarf_Die *unit);
