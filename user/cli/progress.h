/* A line on a terminal's standard error that says how far a long read has got. */
#pragma once

#include "trace/merge.h"

struct progress {
	const struct tn_reader *reader;
	uint64_t size; /* of all the files, or 0 if one is a pipe */
	uint64_t records;
	uint64_t show_at;
	bool is_shown;
};

struct progress progress_start(const struct tn_reader *reader);
void progress_count(struct progress *progress);
/* Wipes the line. */
void progress_end(struct progress *progress);
