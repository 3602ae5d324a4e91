/* What a file that is built with TN_FAST has beyond its notes. */
#pragma once

#include "catalog/catalog.h"
#include "elf/notes.h"

#define LANE_SITES_SECTION "tn_sites"

/* Makes each such probe stand for its recorder's nop and semaphore. */
void fast_use_recorder_nops(struct notes *notes);
/* Fills in `object->lane`, once the object has its sites. */
void fast_describe(struct object *object, const struct elf_file *file, const struct notes *notes);

/* The address of its struct lane_semaphore. */
static inline uint64_t site_wide_semaphore(const struct site *site)
{
	return site->semaphore_address & -sizeof(uint64_t);
}
