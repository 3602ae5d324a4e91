#include "trace/merge.h"

#include <sys/param.h>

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

/* Files of one recording are one source to pairing, so they share an index and a catalog. */
static void join_recording(const struct tn_reader *reader, struct merge_source *file)
{
	struct merge_source *first = reader->sources.items;

	while (first < file && !(first->source.has_records &&
				 facts_share_recording(first->source.facts, file->source.facts)))
		first++;
	file->first = first;
	if (first == file)
		return;
	first->overlap = first->overlap ? first->overlap : overlap_new(first->reader);
	file->source.index = first->source.index;
	file->source.catalog = first->source.catalog;
	file->source.wall_offset = first->source.wall_offset;
}

/* Two files may give one record different wall-clock times, and its copies must be neighbours. */
static uint64_t merge_time(const struct merge_source *file)
{
	return file->first->overlap ? file->next.time + (uint64_t)file->source.wall_offset
				    : record_wall_time(&file->next);
}

/* Once every file has been added, as they then no longer move. */
static void start_sources(struct tn_reader *reader)
{
	vector_for_each(file, &reader->sources) {
		vector_push(&reader->source_list, &file->source);
		file->source.has_records = trace_reader_next(file->reader, &file->next);
		if (file->source.has_records) {
			file->source.first_time = record_wall_time(&file->next);
			file->source.wall_offset = file->next.wall_offset;
		}
		join_recording(reader, file);
	}
	vector_for_each(file, &reader->sources) {
		if (file->source.has_records)
			heap_add(&reader->heap, merge_time(file), file);
	}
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
	start_sources(reader);
	reader->current.storage = &reader->storage;
	*opened = reader;
	return 0;
}

static void advance(struct tn_reader *reader)
{
	struct merge_source *file = reader->heap.items[0].stream;

	if (!trace_reader_next(file->reader, &file->next))
		heap_remove_first(&reader->heap);
	else if (reader->heap.count > 1)
		heap_update_first(&reader->heap, merge_time(file));
}

/* The file whose record is next, or NULL. */
static struct merge_source *skip_unwanted(struct tn_reader *reader, bool wants_kernel)
{
	for (; reader->heap.count; advance(reader)) {
		struct merge_source *file = reader->heap.items[0].stream;

		if (!wants_kernel && record_is_kernel(&file->next))
			continue;
		if (!file->first->overlap ||
		    overlap_take(file->first->overlap, file->reader, &file->next))
			return file;
	}
	return NULL;
}

const struct tn_record *reader_next_of(struct tn_reader *reader, bool wants_kernel)
{
	struct merge_source *file;
	uint64_t damage;

	if (reader->current.record)
		advance(reader);
	reader->current.record = NULL;
	file = skip_unwanted(reader, wants_kernel);
	if (!file)
		return NULL;
	reader->current.record = &file->next;
	reader->current.source = &file->source;
	damage = trace_reader_damage(file->reader);
	file->source.follows_damage = damage != file->damage;
	file->damage = damage;
	file->source.last_time = record_wall_time(&file->next);
	file->first->hits += file->next.kind == RECORD_HIT;
	if (file->next.kind == RECORD_LOSS)
		file->first->lost += file->next.loss.count;
	return &reader->current;
}

const struct tn_record *tn_reader_next(struct tn_reader *reader)
{
	return reader_next_of(reader, reader->gives_kernel_records);
}

void tn_reader_include_kernel(struct tn_reader *reader)
{
	reader->gives_kernel_records = true;
}

int tn_reader_check(const struct tn_reader *reader)
{
	int result = 0;

	for (size_t i = 0; !result && i < reader->sources.count; i++)
		result = trace_reader_check(reader->sources.items[i].reader, reader_failure());
	return result;
}

/* A summary counts from the recording's start, so of a recording's files the largest counts. */
static struct summary sum_summaries(const struct tn_reader *reader)
{
	struct summary sum = { 0 };

	vector_for_each(first, &reader->sources) {
		/* A summary also knows of losses whose own records were overwritten. */
		uint64_t lost = first->lost, overwritten = 0, recorded = 0;

		vector_for_each(file, &reader->sources) {
			const struct summary *summary = &file->source.facts->summary;

			if (file->first != first)
				continue;
			lost = MAX(lost, summary->lost);
			overwritten = MAX(overwritten, summary->overwritten);
			recorded = MAX(recorded, summary->records + summary->overwritten);
		}
		/* One file may have what another says was overwritten. */
		if (first->overlap)
			overwritten = MIN(overwritten, recorded - MIN(recorded, first->hits));
		sum.lost += lost;
		sum.overwritten += overwritten;
	}
	return sum;
}

uint64_t tn_reader_lost(const struct tn_reader *reader)
{
	return sum_summaries(reader).lost;
}

uint64_t tn_reader_overwritten(const struct tn_reader *reader)
{
	return sum_summaries(reader).overwritten;
}

void tn_reader_close(struct tn_reader *reader)
{
	if (!reader)
		return;
	vector_for_each(source, &reader->sources) {
		trace_reader_close(source->reader);
		if (source->overlap)
			overlap_free(source->overlap);
	}
	vector_free(&reader->source_list);
	vector_free(&reader->sources);
	vector_free(&reader->heap);
	buffer_free(&reader->storage.text);
	buffer_free(&reader->storage.time);
	buffer_free(&reader->storage.strings);
	free(reader);
}
