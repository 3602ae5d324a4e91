#include "trace/record_json.h"

#include "os/clock.h"

void json_timestamp(struct json *json, const char *key, uint64_t wall_time)
{
	if (!wall_time) {
		json_null(json, key);
		return;
	}
	json_open_string(json, key);
	clock_add_timestamp(json->out, wall_time);
	json_close_string(json);
}

void tracepoint_add_json(struct json *json, const struct tracepoint *tracepoint,
			 enum tracepoint_type type)
{
	json_unsigned(json, "id", tracepoint->id);
	json_string(json, "name", tracepoint->name);
	json_string(json, "type", type_name(type));
	json_unsigned(json, "level", tracepoint->level);
	json_open_array(json, "groups");
	vector_for_each(group, &tracepoint->groups)
		json_string(json, NULL, *group);
	json_close_array(json);
}

void thread_add_json(struct json *json, const struct thread *thread)
{
	json_unsigned(json, "pid", thread->pid);
	json_unsigned(json, "tid", thread->tid);
	json_string(json, "thread", thread->name);
}

void process_add_json(struct json *json, uint32_t pid, const char *command)
{
	json_open_object(json, NULL);
	json_unsigned(json, "pid", pid);
	json_string(json, "command", command);
	json_close_object(json);
}

void value_add_json(struct json *json, const char *key, uint8_t kind, const struct value *value)
{
	if (value->status == VALUE_NULL || value->status == VALUE_UNREADABLE)
		json_null(json, key);
	else if (kind_class(kind) == CLASS_STRING)
		json_bytes(json, key, value->text, value->length);
	else if (kind == CLASS_FLOAT + sizeof(float))
		json_float(json, key, (float)value->real);
	else if (kind_class(kind) == CLASS_FLOAT)
		json_double(json, key, value->real);
	else if (kind_class(kind) == CLASS_POINTER)
		json_pointer(json, key, value->bits);
	else if (kind_class(kind) == CLASS_SIGNED)
		json_signed(json, key, (int64_t)value->bits);
	else
		json_unsigned(json, key, value->bits);
}

void counter_add_json(struct json *json, const struct site *site)
{
	/* The library's counters have these among their arguments. */
	if (site->type != TYPE_COUNTER || site->is_named)
		return;
	json_string(json, "unit", site->counter.unit);
	json_signed(json, "multiplier", site->counter.multiplier);
	json_bool(json, "incremental", site->counter.is_incremental);
}

/* It is null for a clock that cannot be converted. */
static void add_explicit_time(struct json *json, const struct record *record,
			      const struct value *time)
{
	if (time->status == VALUE_OK)
		json_quoted_unsigned(json, "at_ns", time->bits + (uint64_t)record->wall_offset);
	else if (time->status != VALUE_NULL)
		json_null(json, "at_ns");
}

static void add_arguments(struct json *json, const struct site *site, const struct value *values)
{
	const size_t count = site->parsed.argument_count;
	bool all_whole = true;

	if (!values) {
		json_null(json, "args");
		return;
	}
	json_open_array(json, "args");
	for (size_t i = 0; i < count; i++) {
		value_add_json(json, NULL, site->arguments[i].kind, &values[i]);
		all_whole &= values[i].status == VALUE_OK;
	}
	json_close_array(json);
	if (all_whole)
		return;
	json_open_array(json, "arg_status");
	for (size_t i = 0; i < count; i++)
		json_string(json, NULL, value_status_name(values[i].status));
	json_close_array(json);
}

void frame_add_json(struct json *json, const char *key, const struct frame *frame)
{
	json_open_object(json, key);
	json_string(json, "function", frame->function);
	json_string(json, "file", frame->file);
	if (frame->line)
		json_unsigned(json, "line", frame->line);
	else
		json_null(json, "line");
	json_string(json, "object", frame->object);
	json_pointer(json, "offset", frame->offset);
	json_close_object(json);
}

static void add_origin(struct json *json, const struct record *record)
{
	if (record->caller)
		frame_add_json(json, "caller", record->caller);
	if (!record->stack_depth)
		return;
	json_open_array(json, "stack");
	for (size_t i = 0; i < record->stack_depth; i++)
		frame_add_json(json, NULL, record->stack[i]);
	json_close_array(json);
}

static void add_hit(struct json *json, const struct record *record, struct buffer *text)
{
	const struct site *site = record->site;
	struct record_values storage;
	const struct value *values = record_unpack(record, &storage);

	thread_add_json(json, record->thread);
	json_unsigned(json, "cpu", record->cpu);
	json_string(json, "component", site->tracepoint->component);
	json_string(json, "container", site->container);
	tracepoint_add_json(json, site->tracepoint, site->type);
	json_string(json, "template", site->text);
	add_arguments(json, site, values);
	template_format(&site->parsed, values, text);
	json_bytes(json, "text", text->data, text->length);
	counter_add_json(json, site);
	if (site->is_timed && values)
		add_explicit_time(json, record, &values[site->parsed.argument_count]);
	add_origin(json, record);
}

static void add_loss(struct json *json, const struct loss *loss)
{
	json_string(json, "type", "lost");
	json_unsigned(json, "count", loss->count);
	if (loss->pid)
		json_unsigned(json, "pid", loss->pid);
	else
		json_null(json, "pid");
	json_null(json, "tid");
	json_string(json, "cause", loss->cause);
	if (loss->gap)
		json_unsigned(json, "gap_ns", loss->gap);
}

void record_add_json(const struct record *record, struct buffer *scratch, struct buffer *out)
{
	struct json json = { out };

	json_open_object(&json, NULL);
	json_timestamp(&json, "time", record_wall_time(record));
	json_quoted_unsigned(&json, "time_ns", record_wall_time(record));
	if (record->site)
		add_hit(&json, record, scratch);
	else
		add_loss(&json, &record->loss);
	json_close_object(&json);
	json_end_line(&json);
}
