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
	struct trace_reader *file;
	int result;

	if (!path)
		return error_set(reader_failure(), -EINVAL, "a trace's path is NULL; name a file");
	result = trace_reader_open(path, &file, reader_failure());
	if (result)
		return result;
	vector_push(&reader->sources,
		    (struct merge_source){ { reader->sources.count, trace_reader_path(file),
					     trace_reader_catalog(file), trace_reader_facts(file) },
					   file });
	return 0;
}

/* Once every file has been added, as they then no longer move. */
static void start_source(struct tn_reader *reader, struct merge_source *file)
{
	vector_push(&reader->source_list, &file->source);
	file->source.has_records = trace_reader_next(file->reader, &file->next);
	if (!file->source.has_records)
		return;
	file->source.first_time = record_wall_time(&file->next);
	file->source.wall_offset = file->next.wall_offset;
	heap_add(&reader->heap, file->source.first_time, file);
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
	vector_for_each(file, &reader->sources)
		start_source(reader, file);
	reader->current.storage = &reader->storage;
	*opened = reader;
	return 0;
}

const struct tn_record *reader_next(struct tn_reader *reader)
{
	struct merge_source *file;
	uint64_t damage;

	if (reader->current.record) {
		file = reader->heap.items[0].stream;
		if (!trace_reader_next(file->reader, &file->next))
			heap_remove_first(&reader->heap);
		else if (reader->heap.count > 1)
			heap_update_first(&reader->heap, record_wall_time(&file->next));
	}
	reader->current.record = NULL;
	if (!reader->heap.count)
		return NULL;
	file = reader->heap.items[0].stream;
	reader->current.record = &file->next;
	reader->current.source = &file->source;
	damage = trace_reader_damage(file->reader);
	file->source.follows_damage = damage != file->damage;
	file->damage = damage;
	file->source.last_time = record_wall_time(&file->next);
	if (file->next.kind == RECORD_LOSS)
		file->lost += file->next.loss.count;
	return &reader->current;
}

const struct tn_record *tn_reader_next(struct tn_reader *reader)
{
	const struct tn_record *next;

	do
		next = reader_next(reader);
	while (next && next->record->kind != RECORD_HIT && next->record->kind != RECORD_LOSS);
	return next;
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

	/* The summary also knows of losses whose own records were overwritten. */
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
	vector_for_each(source, &reader->sources)
		trace_reader_close(source->reader);
	vector_free(&reader->source_list);
	vector_free(&reader->sources);
	vector_free(&reader->heap);
	buffer_free(&reader->storage.text);
	buffer_free(&reader->storage.time);
	buffer_free(&reader->storage.strings);
	free(reader);
}
