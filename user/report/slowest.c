/* The single spans that took longest, with their arguments and tags. */
#include "report/columns.h"
#include "report/report.h"
#include "spans/annotations.h"
#include "trace/record_json.h"
#include "util/heap.h"
#include "util/text.h"

#define PATH_LENGTH 8

struct slowest {
	struct view view;
	struct span_sink sink;
	stream_heap kept; /* each span's output as a string, under its duration */
	struct annotations annotations;
	struct buffer text;
	struct buffer value;
};

static void add_members(struct json *json, const char *key, const struct annotations *annotations,
			bool are_tags)
{
	json_open_object(json, key);
	vector_for_each(annotation, &annotations->list) {
		if (are_tags ? annotation->is_tag : annotation->is_argument)
			annotation_add_json(json, annotation);
	}
	json_close_object(json);
}

static void add_text_of(struct slowest *slowest, struct json *json, const char *key,
			const struct record *record)
{
	slowest->value.length = 0;
	record_add_text(record, &slowest->value);
	json_bytes(json, key, slowest->value.data, slowest->value.length);
}

static void describe_as_json(struct slowest *slowest, const struct span *span)
{
	struct json json = { &slowest->text };
	const struct span *caller = span->parent;

	json_open_object(&json, NULL);
	json_string(&json, "name", span->name.data);
	json_unsigned(&json, "duration_ns", span_duration(span));
	json_timestamp(&json, "time", span->start);
	json_quoted_unsigned(&json, "time_ns", span->start);
	json_string(&json, "host", trace_reader_facts(span->thread->source->reader)->session.host);
	thread_add_json(&json, &span->thread->identity);
	json_bool(&json, "failed", span->has_failed);
	add_text_of(slowest, &json, "text", &span->entry);
	add_text_of(slowest, &json, "exit_text", span->exit);
	add_members(&json, "args", &slowest->annotations, false);
	add_members(&json, "tags", &slowest->annotations, true);
	json_open_array(&json, "within");
	for (size_t i = 0; caller && i < PATH_LENGTH; i++, caller = caller->parent)
		json_string(&json, NULL, caller->name.data);
	json_close_array(&json);
	json_close_object(&json);
}

static void add_detail(struct buffer *out, const char *kind, const char *key,
		       const struct buffer *value)
{
	buffer_printf(out, "%*s  %s", WIDE, "", kind);
	text_escape_string(out, key);
	buffer_add_string(out, *key ? " = " : "");
	text_escape(out, value->data, value->length);
	buffer_add_char(out, '\n');
}

static void describe_as_text(struct slowest *slowest, const struct span *span)
{
	struct buffer *out = &slowest->text;
	const struct span *caller = span->parent;

	column_microseconds(out, WIDE, span_duration(span));
	buffer_add_string(out, "  ");
	text_escape_string(out, span->name.data);
	buffer_add_string(out, span->has_failed ? "  [failed]  at " : "  at ");
	clock_add_timestamp(out, span->start);
	buffer_printf(out, "  on %u/%u (", span->thread->key.pid, span->thread->key.tid);
	text_escape_string(out, span->thread->identity.name);
	buffer_add_string(out, ")\n");
	vector_for_each(annotation, &slowest->annotations.list) {
		slowest->value.length = 0;
		annotation_add_text(annotation, &slowest->value);
		add_detail(out, annotation->is_tag ? "  tag " : "  ", annotation->key,
			   &slowest->value);
	}
	for (size_t i = 0; caller && i < PATH_LENGTH; i++, caller = caller->parent)
		add_detail(out, "  within ", "", &caller->name);
}

static void consider(struct span_sink *sink, struct span *span)
{
	struct slowest *slowest = container_of(sink, struct slowest, sink);
	const bool is_full = slowest->kept.count == slowest->view.request->slowest;

	if (span->cut || (is_full && span_duration(span) <= slowest->kept.items[0].time))
		return;
	if (is_full) {
		free(slowest->kept.items[0].stream);
		heap_remove_first(&slowest->kept);
	}
	annotations_of_span(&slowest->annotations, span);
	slowest->text.length = 0;
	(slowest->view.request->as_json ? describe_as_json : describe_as_text)(slowest, span);
	heap_add(&slowest->kept, span_duration(span), string_copy(buffer_string(&slowest->text)));
}

static int compare_longest_first(const void *left, const void *right)
{
	const struct heap_entry *a = left, *b = right;
	const int order = compare_numbers(b->time, a->time);

	return order ? order : strcmp(a->stream, b->stream);
}

static void finish(struct view *view)
{
	struct slowest *slowest = container_of(view, struct slowest, view);
	struct file_out *out = view->request->out;
	const bool as_json = view->request->as_json;

	vector_sort(&slowest->kept, compare_longest_first);
	if (as_json)
		buffer_add_char(&out->pending, '[');
	else
		buffer_printf(&out->pending, "%*s  span\n", WIDE, "us");
	vector_for_each(entry, &slowest->kept) {
		buffer_add_string(&out->pending, as_json && entry > slowest->kept.items ? "," : "");
		buffer_add_string(&out->pending, entry->stream);
		file_out_flush_if_full(out);
		free(entry->stream);
	}
	buffer_add_string(&out->pending, as_json ? "]\n" : "");
	vector_free(&slowest->kept);
	annotations_free(&slowest->annotations);
	buffer_free(&slowest->text);
	buffer_free(&slowest->value);
	free(slowest);
}

struct view *report_slowest(struct view_request *request)
{
	struct slowest *slowest = memory_zeroed(1, sizeof(*slowest));

	slowest->view = (struct view){ &slowest->sink, request, finish };
	slowest->sink.closed = consider;
	return &slowest->view;
}
