#include "util/heap.h"

void heap_add(stream_heap *heap, uint64_t time, void *stream)
{
	const struct heap_entry entry = { time, stream };
	size_t place = heap->count;

	vector_push(heap, entry);
	for (; place && heap->items[(place - 1) / 2].time > time; place = (place - 1) / 2)
		heap->items[place] = heap->items[(place - 1) / 2];
	heap->items[place] = entry;
}

void heap_remove_first(stream_heap *heap)
{
	heap->items[0] = heap->items[--heap->count];
	if (heap->count)
		heap_update_first(heap, heap->items[0].time);
}
