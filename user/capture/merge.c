#include "capture/merge.h"

#include <sys/param.h>

void source_merge_add(struct source_merge *merge, struct record_source *source)
{
	vector_push(&merge->sources, source);
}

void source_merge_remove(struct source_merge *merge, const struct record_source *source)
{
	for (size_t i = merge->sources.count; i-- > 0;) {
		if (merge->sources.items[i] == source)
			vector_remove(&merge->sources, i);
	}
}

/* Returns the time before which every record was given, which is at most `until`. */
static uint64_t give_records(struct source_merge *merge, uint64_t until)
{
	stream_heap *ready = &merge->ready;

	ready->count = 0;
	vector_for_each(source, &merge->sources) {
		const struct source_head head = (*source)->peek(*source);

		if (head.has_record)
			heap_add(ready, head.time, *source);
		else
			until = MIN(until, head.time);
	}
	while (ready->count && ready->items[0].time < until) {
		struct record_source *earliest = ready->items[0].stream;
		const uint64_t next_other = heap_second_time(ready);
		const struct source_head head =
			earliest->give(earliest, &merge->stream, MIN(next_other, until - 1));

		if (LIKELY(head.has_record)) {
			heap_update_first(ready, head.time);
		} else {
			heap_remove_first(ready);
			until = MIN(until, head.time);
		}
	}
	return until;
}

bool source_merge_drain(struct source_merge *merge, uint64_t until)
{
	const uint64_t reached = give_records(merge, until);

	merge->stream.complete_until = MAX(merge->stream.complete_until, reached);
	vector_for_each(source, &merge->sources)
		(*source)->end_drain(*source, &merge->stream);
	return reached == until;
}

void source_merge_free(struct source_merge *merge)
{
	vector_free(&merge->sources);
	vector_free(&merge->ready);
}
