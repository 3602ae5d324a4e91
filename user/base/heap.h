/* Merges streams by time: holds each stream under the time of its next item, earliest first. */
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct heap_entry {
	uint64_t time;
	void *stream;
};

typedef VECTOR(struct heap_entry) stream_heap;

void heap_add(stream_heap *heap, uint64_t time, void *stream);
/* The earliest stream is items[0]. These give it its next time, or drop it. */
void heap_update_first(stream_heap *heap, uint64_t time);
void heap_remove_first(stream_heap *heap);
