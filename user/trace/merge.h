/* <tracenote/reader.h>'s readers, which read several traces as one, in wall-clock order. */
#pragma once

#include <tracenote/reader.h>

#include "trace/overlap.h"
#include "trace/reader.h"
#include "trace/source.h"
#include "util/heap.h"

struct merge_source {
	struct trace_source source;
	struct trace_reader *reader;
	struct record next;
	uint64_t damage; /* the reader's count, at the latest record */
	uint64_t lost;   /* by its loss records */
	uint64_t hits;   /* given so far; for a recording's files, both are kept in the first */
	/* The first file of the same recording, which may be this one. */
	struct merge_source *first;
	struct overlap *overlap; /* in such a first file, if there are others */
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
	const struct trace_source *source;
	struct record_storage *storage;
};

struct tn_reader {
	VECTOR(struct merge_source) sources;
	source_vector source_list; /* the same, as analyses take them */
	stream_heap heap;
	struct tn_record current; /* if it has a record, that is the earliest source's */
	struct record_storage storage;
	bool gives_kernel_records;
};

/* As tn_reader_next, with or without the kernel records. */
const struct tn_record *reader_next_of(struct tn_reader *reader, bool wants_kernel);
/* What tn_reader_error gives the text of. */
struct error *reader_failure(void);
