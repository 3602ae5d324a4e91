#include "base/heap.h"

void heap_add(stream_heap *heap, uint64_t time, void *stream)
{
	const struct heap_entry entry = { time, stream };
	size_t place = heap->count;

	vector_push(heap, entry);
	for (; place && heap->items[(place - 1) / 2].time > time; place = (place - 1) / 2)
		heap->items[place] = heap->items[(place - 1) / 2];
	heap->items[place] = entry;
}

void heap_update_first(stream_heap *heap, uint64_t time)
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

void heap_remove_first(stream_heap *heap)
{
	heap->items[0] = heap->items[--heap->count];
	if (heap->count)
		heap_update_first(heap, heap->items[0].time);
}
