/* Merges any number of record sources into one stream, in strict time order. */
#pragma once

#include "capture/source.h"
#include "util/heap.h"

/* Set the stream's `take` and `context`, and zero the rest. */
struct source_merge {
	struct record_stream stream;
	VECTOR(struct record_source *) sources;
	stream_heap ready; /* during a drain, the sources that have a record ready */
};

/* These two may be called at any time but during a drain. The source is borrowed. */
void source_merge_add(struct source_merge *merge, struct record_source *source);
/* Drain first: records and losses that the source still has are not given. */
void source_merge_remove(struct source_merge *merge, const struct record_source *source);

/*
 * Gives the records from before `until`, which is not in the future, and then the losses. Returns
 * false if it stopped early, at a source that is not complete up to that time.
 */
bool source_merge_drain(struct source_merge *merge, uint64_t until);
void source_merge_free(struct source_merge *merge);
