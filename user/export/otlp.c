/*
 * OTLP/JSON: a request a line, as a collector's file receiver reads and its HTTP one takes. Each
 * outermost span starts a trace, and links join the traces.
 */
#include "analysis/links.h"
#include "export/export.h"
#include "records/record_json.h"
#include "spans/annotations.h"
#include "util/mix.h"

/* A collector's file receiver cuts lines at 1 MiB. */
#define LINE_SIZE (384 << 10)       /* before its last span */
#define MAX_EXTRA_BYTES (128 << 10) /* of one span's attributes, its events, and its links */
#define MAX_HELD_BYTES (32 << 20)   /* of all the open spans' */
#define ID_DIGITS 16
/* Spans with no entry share their start, so a serial number goes above the time in their ids. */
#define UNKNOWN_START_SHIFT 56
#define KIND_INTERNAL 1
#define STATUS_ERROR 2

/* The members of a JSON array. */
struct extras {
	struct buffer items;
	uint64_t dropped;
};

/* A span's `data`, once it has any. Its `amount` is the id of its outermost span. */
struct span_extras {
	struct extras events;
	struct extras links;
};

struct batch {
	const struct trace_source *source;
	struct thread_key key; /* with no tid */
	struct buffer spans;
	UT_hash_handle hh;
};

struct otlp {
	struct view view;
	struct span_sink sink;
	struct batch *batches;
	size_t batched;
	size_t held;
	uint64_t dropped;
	uint64_t outside;
	struct span *linking; /* the span whose link is being matched */
	struct links *links;
	struct annotations annotations;
	struct buffer name;
	struct buffer attributes;
};

/* A hash of its host, thread and start, so that a span has the same id in every export. */
static uint64_t id_of(const struct span *span)
{
	const struct span_thread *thread = span->thread;
	const uint64_t place = mix_number(mix_string(0, source_host(thread->source)),
					  (uint64_t)thread->key.pid << 32 | thread->key.tid);
	const uint64_t id = mix_number(
		place, span->has_entry ? record_wall_time(&span->entry)
				       : (uint64_t)span->start + ((uint64_t)thread->unknown_starts
								  << UNKNOWN_START_SHIFT));

	return id ? id : 1;
}

static void add_id(struct json *json, const char *key, uint64_t id, bool is_wide)
{
	json_open_string(json, key);
	if (is_wide)
		buffer_add_hex(json->out, mix_number(id, 0), ID_DIGITS);
	buffer_add_hex(json->out, id, ID_DIGITS);
	json_close_string(json);
}

static void add_time(struct json *json, const char *key, int64_t time)
{
	json_quoted_unsigned(json, key, time > 0 ? time : 0);
}

static void begin_attribute(struct json *json, const char *key)
{
	json_open_object(json, NULL);
	json_string(json, "key", key);
	json_open_object(json, "value");
}

static void end_attribute(struct json *json)
{
	json_close_object(json);
	json_close_object(json);
}

/* Nothing for NULL. */
static void add_text(struct json *json, const char *key, const char *text)
{
	if (!text)
		return;
	begin_attribute(json, key);
	json_string(json, "stringValue", text);
	end_attribute(json);
}

static void add_integer(struct json *json, const char *key, int64_t number)
{
	begin_attribute(json, key);
	json_open_string(json, "intValue");
	buffer_add_signed(json->out, number);
	json_close_string(json);
	end_attribute(json);
}

static void add_annotation(struct otlp *otlp, struct json *json,
			   const struct annotation *annotation)
{
	const enum argument_class class = kind_class(annotation->kind);
	const struct value *value = &annotation->value;

	if (value_is_known(value) &&
	    (class == CLASS_SIGNED || (class == CLASS_UNSIGNED && value->bits <= INT64_MAX))) {
		add_integer(json, annotation->key, (int64_t)value->bits);
		return;
	}
	begin_attribute(json, annotation->key);
	if (value_is_known(value) && class == CLASS_FLOAT) {
		value_add_json(json, "doubleValue", annotation->kind, value);
	} else if (value_is_known(value) && class == CLASS_BOOL) {
		json_bool(json, "boolValue", value->bits);
	} else {
		otlp->name.length = 0;
		annotation_add_text(annotation, &otlp->name);
		json_bytes(json, "stringValue", otlp->name.data, otlp->name.length);
	}
	end_attribute(json);
}

static void begin_annotations(struct otlp *otlp, struct json *json)
{
	struct buffer *list = &otlp->attributes;
	uint64_t dropped = 0;

	list->length = 0;
	vector_for_each(annotation, &otlp->annotations.list) {
		const size_t before = list->length;

		add_annotation(otlp, &(struct json){ list, before > 0 }, annotation);
		dropped += list->length > MAX_EXTRA_BYTES;
		list->length = list->length > MAX_EXTRA_BYTES ? before : list->length;
	}
	if (dropped)
		json_unsigned(json, "droppedAttributesCount", dropped);
	otlp->dropped += dropped;
	json_open_array(json, "attributes");
	buffer_add(json->out, list->data, list->length);
	json->needs_comma = list->length;
}

static void add_resource(struct json *json, const struct batch *batch)
{
	const char *command = source_command(batch->source, batch->key.pid);
	char *program = command ? string_slice(command, strcspn(command, " "))
				: string_copy("unknown_service");

	json_open_object(json, "resource");
	json_open_array(json, "attributes");
	add_text(json, "service.name", basename(program));
	add_text(json, "host.name", batch->source->facts->session.host);
	add_integer(json, "process.pid", batch->key.pid);
	add_text(json, "process.command_line", command);
	json_close_array(json);
	json_close_object(json);
	free(program);
}

static void add_batch(struct json *json, const struct batch *batch)
{
	json_open_object(json, NULL);
	add_resource(json, batch);
	json_open_array(json, "scopeSpans");
	json_open_object(json, NULL);
	json_open_object(json, "scope");
	json_string(json, "name", "tracenote");
	json_string(json, "version", TRACENOTE_VERSION);
	json_close_object(json);
	json_open_array(json, "spans");
	buffer_add(json->out, batch->spans.data, batch->spans.length);
	json_close_array(json);
	json_close_object(json);
	json_close_array(json);
	json_close_object(json);
}

static void free_batch(struct batch *batch)
{
	buffer_free(&batch->spans);
	free(batch);
}

static void write_line(struct otlp *otlp)
{
	struct json json = { &otlp->view.request->out->pending };

	json_open_object(&json, NULL);
	json_open_array(&json, "resourceSpans");
	for (const struct batch *batch = otlp->batches; batch; batch = batch->hh.next)
		add_batch(&json, batch);
	json_close_array(&json);
	json_close_object(&json);
	json_end_line(&json);
	hash_release_all(otlp->batches, free_batch);
	otlp->batched = 0;
	file_out_flush_if_full(otlp->view.request->out);
}

static struct batch *batch_for(struct otlp *otlp, const struct span_thread *thread)
{
	/* Enough for its resource, with a long command line. */
	static const size_t resource_size = 4096;
	const struct thread_key key = { thread->key.source, thread->key.pid };
	struct batch *batch;

	if (otlp->batched >= LINE_SIZE)
		write_line(otlp);
	HASH_FIND(hh, otlp->batches, &key, sizeof(key), batch);
	if (!batch) {
		batch = memory_copy(&(struct batch){ thread->source, key }, sizeof(*batch));
		HASH_ADD(hh, otlp->batches, key, sizeof(key), batch);
		otlp->batched += resource_size;
	}
	return batch;
}

static void add_extras(struct otlp *otlp, struct json *json, const char *key,
		       const char *dropped_key, struct extras *extras)
{
	if (extras->items.length) {
		json_open_array(json, key);
		buffer_add(json->out, extras->items.data, extras->items.length);
		json_close_array(json);
	}
	if (extras->dropped)
		json_unsigned(json, dropped_key, extras->dropped);
	otlp->held -= extras->items.capacity;
	buffer_free(&extras->items);
}

static void open_span(struct span_sink *sink, struct span *span)
{
	(void)sink;
	span->amount = span->parent ? span->parent->amount : id_of(span);
}

static void add_span(struct otlp *otlp, struct json *json, const struct span *span)
{
	add_id(json, "traceId", span->amount, true);
	add_id(json, "spanId", id_of(span), false);
	if (span->parent)
		add_id(json, "parentSpanId", id_of(span->parent), false);
	json_string(json, "name", span->name.data);
	json_unsigned(json, "kind", KIND_INTERNAL);
	add_time(json, "startTimeUnixNano", span->start);
	add_time(json, "endTimeUnixNano", span->end);
	annotations_of_span(&otlp->annotations, span);
	begin_annotations(otlp, json);
	/* Keys must differ, and an argument's source text can be either of these. */
	if (!annotations_have_key(&otlp->annotations, "thread.id"))
		add_integer(json, "thread.id", span->thread->key.tid);
	if (!annotations_have_key(&otlp->annotations, "thread.name"))
		add_text(json, "thread.name", span->thread->identity.name);
	add_text(json, CUT_KEY, span_cut_name(span->cut));
	json_close_array(json);
	if (span->has_failed) {
		json_open_object(json, "status");
		json_unsigned(json, "code", STATUS_ERROR);
		json_close_object(json);
	}
}

static void close_span(struct span_sink *sink, struct span *span)
{
	struct otlp *otlp = container_of(sink, struct otlp, sink);
	struct batch *batch = batch_for(otlp, span->thread);
	const size_t before = batch->spans.length;
	struct json json = { &batch->spans, before > 0 };
	struct span_extras *extras = span->data;

	json_open_object(&json, NULL);
	add_span(otlp, &json, span);
	if (extras) {
		add_extras(otlp, &json, "events", "droppedEventsCount", &extras->events);
		add_extras(otlp, &json, "links", "droppedLinksCount", &extras->links);
		free(extras);
	}
	json_close_object(&json);
	otlp->batched += batch->spans.length - before;
}

static struct span_extras *extras_of(struct span *span)
{
	if (!span->data)
		span->data = memory_zeroed(1, sizeof(struct span_extras));
	return span->data;
}

/* Opens an object in the list, unless there is no room for one. */
static bool begin_extra(struct otlp *otlp, struct extras *extras, struct json *json)
{
	if (extras->items.length > MAX_EXTRA_BYTES || otlp->held > MAX_HELD_BYTES) {
		extras->dropped++;
		otlp->dropped++;
		return false;
	}
	otlp->held -= extras->items.capacity;
	*json = (struct json){ &extras->items, extras->items.length > 0 };
	json_open_object(json, NULL);
	return true;
}

static void end_extra(struct otlp *otlp, struct json *json)
{
	json_close_object(json);
	otlp->held += json->out->capacity;
}

static void locate_link(const struct span *span, struct link_end *end)
{
	end->root = span->amount;
	end->span = id_of(span);
}

static void add_link(void *context, const struct link_end *from, const struct link_end *to,
		     const struct tracepoint *tracepoint)
{
	struct otlp *otlp = context;
	/* If the link in came first, its span may be written by now, so the sender has the link. */
	const struct link_end *other = tracepoint->type == TYPE_LINK_IN ? from : to;
	struct json json;

	if (!begin_extra(otlp, &extras_of(otlp->linking)->links, &json))
		return;
	add_id(&json, "traceId", other->root, true);
	add_id(&json, "spanId", other->span, false);
	end_extra(otlp, &json);
}

static void add_event(struct otlp *otlp, const struct mark *mark)
{
	struct json json;

	if (!begin_extra(otlp, &extras_of(mark->span)->events, &json))
		return;
	otlp->name.length = 0;
	mark_add_name(mark->record, &otlp->name);
	add_time(&json, "timeUnixNano", mark->time);
	json_string(&json, "name", buffer_string(&otlp->name));
	annotations_of_event(&otlp->annotations, mark->record);
	begin_annotations(otlp, &json);
	json_close_array(&json);
	end_extra(otlp, &json);
}

static void take_mark(struct span_sink *sink, const struct mark *mark)
{
	struct otlp *otlp = container_of(sink, struct otlp, sink);

	otlp->linking = mark->span;
	if (mark->record->kind != RECORD_HIT || links_take(otlp->links, mark, locate_link))
		return;
	if (mark->span && mark->record->site->type != TYPE_COUNTER)
		add_event(otlp, mark);
	else
		otlp->outside++;
}

static void finish(struct view *view)
{
	struct otlp *otlp = container_of(view, struct otlp, view);

	write_line(otlp);
	links_finish(otlp->links, &view->request->notes);
	notes_add(&view->request->notes, otlp->outside,
		  "counter values, and events outside any span",
		  "OTLP spans have no place for them, and --to perfetto has");
	notes_add(&view->request->notes, otlp->dropped,
		  "attributes, events and links past a span's limit",
		  "each span says how many it dropped");
	annotations_free(&otlp->annotations);
	buffer_free(&otlp->name);
	buffer_free(&otlp->attributes);
	free(otlp);
}

struct view *export_otlp(struct view_request *request)
{
	struct otlp *otlp = memory_zeroed(1, sizeof(*otlp));

	otlp->view = (struct view){ &otlp->sink, request, finish };
	otlp->sink = (struct span_sink){ open_span, close_span, take_mark };
	otlp->links = links_new(add_link, otlp);
	return &otlp->view;
}
