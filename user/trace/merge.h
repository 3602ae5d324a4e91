/* Reads several traces as one, in wall-clock order. */
#pragma once

#include "base/heap.h"
#include "trace/reader.h"

struct merge_source {
	const char *path;
	struct trace_reader *reader;
	struct record next;
};

struct trace_merge {
	VECTOR(struct merge_source) sources;
	stream_heap heap;
	bool has_given; /* the earliest source's record was given out, and is still to be replaced
			 */
};

int trace_merge_open(struct trace_merge *merge, char *const *paths, size_t count,
		     struct error *error);
/* NULL at the end. */
const struct record *trace_merge_next(struct trace_merge *merge);
void trace_merge_close(struct trace_merge *merge);
