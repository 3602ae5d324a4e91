/* Merges streams by time: holds each stream under the time of its next item, earliest first. */
#pragma once

#include <stdint.h>

#include "util/vector.h"

struct heap_entry {
	uint64_t time;
	void *stream;
};

typedef VECTOR(struct heap_entry) stream_heap;

void heap_add(stream_heap *heap, uint64_t time, void *stream);

/* The earliest stream is items[0]. These give it its next time, or drop it. */
static inline void heap_update_first(stream_heap *heap, uint64_t time)
{
	const struct heap_entry entry = { time, heap->items[0].stream };
	size_t place = 0;

	for (size_t child = 1; child < heap->count; child = 2 * place + 1) {
		if (child + 1 < heap->count &&
		    heap->items[child + 1].time < heap->items[child].time)
			child++;
		if (heap->items[child].time >= time)
			break;
		heap->items[place] = heap->items[child];
		place = child;
	}
	heap->items[place] = entry;
}

void heap_remove_first(stream_heap *heap);

/* The time of the second-earliest stream, or UINT64_MAX. */
static inline uint64_t heap_second_time(const stream_heap *heap)
{
	const uint64_t left = heap->count > 1 ? heap->items[1].time : UINT64_MAX,
		       right = heap->count > 2 ? heap->items[2].time : UINT64_MAX;

	return left < right ? left : right;
}
