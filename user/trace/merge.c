#include "trace/merge.h"

struct error *reader_failure(void)
{
	static __thread struct error failure;

	return &failure;
}

const char *tn_reader_error(void)
{
	return reader_failure()->text;
}

int tn_reader_open(const char *path, struct tn_reader **reader)
{
	return tn_reader_open_all(&path, 1, reader);
}

static int add_source(struct tn_reader *reader, const char *path)
{
	struct merge_source source = { .index = reader->sources.count };
	int result;

	if (!path)
		return error_set(reader_failure(), -EINVAL, "a trace's path is NULL; name a file");
	result = trace_reader_open(path, &source.reader, reader_failure());
	if (result)
		return result;
	source.path = string_copy(path);
	vector_push(&reader->sources, source);
	return 0;
}

int tn_reader_open_all(const char *const *paths, size_t count, struct tn_reader **opened)
{
	struct tn_reader *reader = memory_zeroed(1, sizeof(*reader));
	int result = paths && count ? 0
				    : error_set(reader_failure(), -EINVAL,
						"no trace was given; name at least one file");

	*opened = NULL;
	for (size_t i = 0; !result && i < count; i++)
		result = add_source(reader, paths[i]);
	if (result) {
		tn_reader_close(reader);
		return result;
	}
	vector_for_each(source, &reader->sources) {
		if (!trace_reader_next(source->reader, &source->next))
			continue;
		source->first_time = record_wall_time(&source->next);
		source->wall_offset = source->next.wall_offset;
		heap_add(&reader->heap, record_wall_time(&source->next), source);
	}
	reader->current.storage = &reader->storage;
	*opened = reader;
	return 0;
}

uint64_t reader_first_time(const struct tn_reader *reader)
{
	return reader->heap.count ? reader->heap.items[0].time : 0;
}

const struct tn_record *tn_reader_next(struct tn_reader *reader)
{
	struct merge_source *source;

	if (reader->current.record) {
		source = reader->heap.items[0].stream;
		if (!trace_reader_next(source->reader, &source->next))
			heap_remove_first(&reader->heap);
		else if (reader->heap.count > 1)
			heap_update_first(&reader->heap, record_wall_time(&source->next));
	}
	reader->current.record = NULL;
	if (!reader->heap.count)
		return NULL;
	source = reader->heap.items[0].stream;
	reader->current.record = &source->next;
	reader->current.source = source;
	source->last_time = record_wall_time(&source->next);
	if (!source->next.site)
		source->lost += source->next.loss.count;
	return &reader->current;
}

int tn_reader_check(const struct tn_reader *reader)
{
	int result = 0;

	for (size_t i = 0; !result && i < reader->sources.count; i++)
		result = trace_reader_check(reader->sources.items[i].reader, reader_failure());
	return result;
}

uint64_t tn_reader_lost(const struct tn_reader *reader)
{
	uint64_t lost = 0;

	/* The summary also knows of losses whose own records have wrapped away. */
	vector_for_each(source, &reader->sources) {
		const uint64_t summed = trace_reader_facts(source->reader)->summary.lost;

		lost += summed > source->lost ? summed : source->lost;
	}
	return lost;
}

uint64_t tn_reader_overwritten(const struct tn_reader *reader)
{
	uint64_t overwritten = 0;

	vector_for_each(source, &reader->sources)
		overwritten += trace_reader_facts(source->reader)->summary.overwritten;
	return overwritten;
}

void tn_reader_close(struct tn_reader *reader)
{
	if (!reader)
		return;
	vector_for_each(source, &reader->sources) {
		trace_reader_close(source->reader);
		free(source->path);
	}
	vector_free(&reader->sources);
	vector_free(&reader->heap);
	buffer_free(&reader->storage.text);
	buffer_free(&reader->storage.time);
	buffer_free(&reader->storage.strings);
	free(reader);
}
