#include "records/record_json.h"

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
	/* libtracenote's counters have these among their arguments. */
	if (site->type != TYPE_COUNTER || site->is_named)
		return;
	json_string(json, "unit", site->counter.unit);
	json_signed(json, "multiplier", site->counter.multiplier);
	json_bool(json, "incremental", site->counter.is_incremental);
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

void stack_add_json(struct json *json, const struct frame *const *stack, size_t depth,
		    const char *reason)
{
	if (!depth) {
		json_null(json, "stack");
		json_string(json, "stack_reason", reason);
		return;
	}
	json_open_array(json, "stack");
	for (size_t i = 0; i < depth; i++)
		frame_add_json(json, NULL, stack[i]);
	json_close_array(json);
}
