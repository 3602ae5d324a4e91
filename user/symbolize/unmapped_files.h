/*
 * The files that a process has unmapped. Another file can take their addresses, and nothing in an
 * address says which of the two it was in. This tells when a name may be the wrong file's.
 */
#pragma once

#include "process/process.h"

/* As a time to search at: the mappings that were read last. */
#define LATEST_MAPPINGS UINT64_MAX

struct unmapped_file {
	struct mapping mapping;
	uint64_t last_seen;
	uint64_t
		replaced_by; /* the time of the next read, if that found another file there; or 0 */
};

/* Zeroed, it is empty. The oldest comes first, and is dropped at a limit. */
typedef VECTOR(struct unmapped_file) unmapped_files;

/*
 * `gone` was there at `last_seen`, and is not among `mappings`, which were read `now`. Returns
 * whether one of those has taken its addresses.
 */
bool unmapped_files_add(unmapped_files *files, const struct mapping *gone, uint64_t last_seen,
			const mapping_vector *mappings, uint64_t now);
/*
 * A search for `address` at `time` gave `found`. If it may have been in another file, this returns
 * the path of the one that was unmapped. Otherwise it returns NULL.
 */
const char *unmapped_files_find_conflict(const unmapped_files *files, const struct mapping *found,
					 uint64_t time, uint64_t address);
void unmapped_files_free(unmapped_files *files);
