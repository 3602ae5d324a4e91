/* Makes the file of this process's lane, and maps it. */
#pragma once

#include "lane.h"

/*
 * Replaces the lane that a forked child has inherited, if any. It is not in use until
 * lane_file_use. With `own_size`, it has that size and is part of a core dump. Otherwise a tracer
 * will extend it. NULL on failure.
 */
struct lane_header *lane_file_make(uint64_t own_size);
/*
 * Call it first. False once the program has added a seccomp filter, which could kill it for any of
 * the calls that make a lane.
 */
bool lane_file_is_safe_to_make(void);
void lane_file_use(struct lane_header *header);
bool lane_file_has_rseq(void);
/* Reads the start of a small file, as a string. It is empty on failure. */
void lane_file_read_text(const char *path, char *text, size_t size);
