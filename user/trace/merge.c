#include "trace/merge.h"

int trace_merge_open(struct trace_merge *merge, char *const *paths, size_t count,
		     struct error *error)
{
	*merge = (struct trace_merge){ 0 };
	for (size_t i = 0; i < count; i++) {
		struct merge_source source = { .path = paths[i] };
		const int result = trace_reader_open(paths[i], &source.reader, error);

		if (result) {
			trace_merge_close(merge);
			return result;
		}
		vector_push(&merge->sources, source);
	}
	vector_for_each(source, &merge->sources) {
		if (trace_reader_next(source->reader, &source->next))
			heap_add(&merge->heap, record_wall_time(&source->next), source);
	}
	return 0;
}

const struct record *trace_merge_next(struct trace_merge *merge)
{
	if (merge->has_given) {
		struct merge_source *source = merge->heap.items[0].stream;

		if (trace_reader_next(source->reader, &source->next))
			heap_update_first(&merge->heap, record_wall_time(&source->next));
		else
			heap_remove_first(&merge->heap);
	}
	merge->has_given = merge->heap.count > 0;
	return merge->has_given ? &((struct merge_source *)merge->heap.items[0].stream)->next
				: NULL;
}

void trace_merge_close(struct trace_merge *merge)
{
	vector_for_each(source, &merge->sources)
		trace_reader_close(source->reader);
	vector_free(&merge->sources);
	vector_free(&merge->heap);
}
