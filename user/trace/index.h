/*
 * A trace's index: which times each run of chunks covers. It is in the last chunk, so a reader of a
 * complete file can skip to a time (docs/reference/trace-format.md).
 */
#pragma once

#include "util/varint.h"
#include "util/vector.h"

struct chunk_run {
	uint64_t size; /* in the file; the first run includes the file's header */
	uint32_t chunks;
	/* It has something besides records that no other chunk repeats, so it is never skipped. */
	bool has_facts;
	uint64_t earliest; /* wall-clock, of its records; with none, this is above `latest` */
	uint64_t latest;
};

#define EMPTY_CHUNK_RUN ((struct chunk_run){ .earliest = UINT64_MAX })

typedef VECTOR(struct chunk_run) trace_index;

/* Chunks that are neighbours in the file. */
struct skipped_range {
	uint64_t start;
	uint64_t end;
	uint32_t next_sequence; /* of the chunk at `end` */
};

typedef VECTOR(struct skipped_range) skipped_ranges;

/* Adds the next chunk. Runs are joined as needed, so the index never outgrows a chunk. */
void index_add(trace_index *index, struct chunk_run chunk);
void index_encode(const trace_index *index, struct buffer *out);
/*
 * Lists what a reader of the times from `since` to `until` need not read. Lists nothing unless the
 * entry's runs add up to `own_offset`, where its chunk is, which fails in files that were joined.
 */
void index_find_skipped(struct cursor fields, uint64_t own_offset, uint64_t since, uint64_t until,
			skipped_ranges *skipped);
