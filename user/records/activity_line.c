#include "records/activity_line.h"

#include "os/clock.h"
#include "records/frames.h"
#include "records/record_json.h"
#include "util/text.h"

const char *activity_type_name(enum record_kind kind)
{
	static const char *const names[RECORD_KIND_COUNT] = {
		[RECORD_WAIT] = "wait",
		[RECORD_SAMPLE] = "sample",
		[RECORD_STATE] = "state",
		[RECORD_CRASH] = "crash",
	};

	return names[kind];
}

void thread_add_label(const struct thread *thread, struct buffer *out)
{
	buffer_add_string(out, thread->name[0] ? thread->name : "thread");
	if (thread->pid)
		buffer_printf(out, " (%u)", thread->tid ? thread->tid : thread->pid);
}

static void add_other(const char *words, const struct thread *thread, struct buffer *out)
{
	if (!thread->tid && !thread->name[0])
		return;
	buffer_add_string(out, words);
	thread_add_label(thread, out);
}

void activity_add_words(const struct record *record, struct buffer *out)
{
	const struct activity *activity = record->activity;

	if (record->kind == RECORD_CRASH) {
		buffer_printf(out, "died of %s", activity->call ? activity->call : "a signal");
	} else {
		buffer_add_string(out, cause_state_name(activity->cause));
		if (activity->cause != CAUSE_CPU)
			buffer_printf(out, " (%s)", cause_name(activity->cause));
		if (activity->duration && record->kind != RECORD_SAMPLE) {
			buffer_add_string(out, " for ");
			clock_add_duration(out, activity->duration);
		}
		if (activity->count > 1)
			buffer_printf(out, " over %llu waits", (unsigned long long)activity->count);
		if (activity->call)
			buffer_printf(out, " in %s", activity->call);
	}
	if (activity->has_address)
		buffer_printf(out, " at 0x%llx", (unsigned long long)activity->address);
	if (activity->detail)
		buffer_printf(out, ": %s", activity->detail);
	add_other(", held by ", &activity->holder, out);
	add_other(cause_is_runnable(activity->cause) ? ", behind " : ", woken by ", &activity->by,
		  out);
}

void activity_add_text(struct line_layout *layout, const struct record *record, struct buffer *out)
{
	struct buffer *words = &layout->scratch;

	thread_add_label(record->thread, words);
	buffer_add_char(words, ' ');
	activity_add_words(record, words);
	if (!record->stack_depth && record->activity->no_stack && record->kind != RECORD_WAIT)
		buffer_printf(words, "; no stack, as %s", record->activity->no_stack);
	buffer_printf(out, " [%s] ", activity_type_name(record->kind));
	text_escape(out, words->data, words->length);
	stack_add_lines(record->stack, record->stack_depth, words, out);
}

static void add_number_or_null(struct json *json, const char *key, uint64_t number)
{
	if (number)
		json_unsigned(json, key, number);
	else
		json_null(json, key);
}

void other_thread_add_json(struct json *json, const struct thread *thread)
{
	add_number_or_null(json, "pid", thread->pid);
	add_number_or_null(json, "tid", thread->tid);
	json_string(json, "thread", thread->name[0] ? thread->name : NULL);
}

static void add_other_json(struct json *json, const char *key, const struct thread *thread)
{
	if (!thread->tid && !thread->name[0]) {
		json_null(json, key);
		return;
	}
	json_open_object(json, key);
	other_thread_add_json(json, thread);
	json_close_object(json);
}

void activity_add_address_json(struct json *json, const struct activity *activity)
{
	if (activity->has_address)
		json_pointer(json, "address", activity->address);
	else
		json_null(json, "address");
}

void activity_add_json(struct json *json, const struct record *record, struct buffer *scratch)
{
	const struct activity *activity = record->activity;
	const uint64_t end = record_wall_time(record) - activity->ago;

	json_string(json, "type", activity_type_name(record->kind));
	thread_add_json(json, record->thread);
	if (record->kind == RECORD_CRASH) {
		json_string(json, "signal", activity->call);
	} else {
		json_string(json, "state", cause_state_name(activity->cause));
		json_string(json, "kind", cause_name(activity->cause));
		add_number_or_null(json, "duration_ns", activity->duration);
	}
	if (record->kind == RECORD_WAIT) {
		json_unsigned(json, "count", activity->count);
		json_quoted_unsigned(json, "start_ns",
				     end - activity->duration - activity->between);
		json_quoted_unsigned(json, "end_ns", end);
		add_other_json(json, "by", &activity->by);
	}
	if (record->kind == RECORD_WAIT || record->kind == RECORD_STATE) {
		json_string(json, "call", activity->call);
		add_other_json(json, "holder", &activity->holder);
	}
	if (record->kind != RECORD_SAMPLE) {
		json_string(json, "detail", activity->detail);
		activity_add_address_json(json, activity);
	}
	activity_add_words(record, scratch);
	json_bytes(json, "text", scratch->data, scratch->length);
	stack_add_json(json, record->stack, record->stack_depth, activity->no_stack);
}
