/* What is behind <tracenote/reader.h>'s readers: several traces as one, in wall-clock order. */
#pragma once

#include <tracenote/reader.h>

#include "trace/reader.h"
#include "util/heap.h"

struct merge_source {
	char *path;
	size_t index;
	struct trace_reader *reader;
	struct record next;
	/* Its first record's. Durations use it throughout, in case the wall clock was set later. */
	int64_t wall_offset;
	uint64_t first_time; /* of the records so far, or 0 */
	uint64_t last_time;
	uint64_t lost; /* by its loss records */
};

/* Where the accessors keep what they return. */
struct record_storage {
	struct buffer text;
	struct buffer time;
	struct buffer strings;
	struct tn_parameter parameters[TEMPLATE_MAX_ARGUMENTS];
};

struct tn_record {
	const struct record *record;
	const struct merge_source *source;
	struct record_storage *storage;
};

struct tn_reader {
	VECTOR(struct merge_source) sources;
	stream_heap heap;
	struct tn_record current; /* if it has a record, that is the earliest source's */
	struct record_storage storage;
};

/* Before the first tn_reader_next: the earliest record's wall-clock time, or 0. */
uint64_t reader_first_time(const struct tn_reader *reader);
/* What tn_reader_error gives the text of. */
struct error *reader_failure(void);
