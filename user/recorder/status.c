/* `status`: what is on, what was lost, and how far back each thread's history goes. */
#include <unistd.h>

#include "recorder/parts.h"
#include "trace/record_json.h"
#include "util/text.h"

static const char *const destination_names[] = { "minimal", "maximal",   "count",
						 "print",   "exception", "external" };

struct destination_totals {
	const char *name;
	struct history_totals totals;
};

static size_t list_totals(const struct recorder *recorder, struct destination_totals *list)
{
	const struct output *outputs[] = { &recorder->output, &recorder->exception_output };
	size_t count = 0;

	list[count++] = (struct destination_totals){ "history",
						     history_totals(recorder->history, TO_BUFFER) };
	list[count++] = (struct destination_totals){ "exception", history_totals(recorder->history,
										 TO_EXCEPTION) };
	list[count++] =
		(struct destination_totals){ "print",
					     { recorder->print->records, recorder->print->lost } };
	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++) {
		if (outputs[i]->path)
			list[count++] =
				(struct destination_totals){ i ? "exception.output" : "output",
							     { output_records(outputs[i]),
							       output_lost(outputs[i]) } };
	}
	return count;
}

static bool is_suspended(const struct recorder *recorder)
{
	const uint64_t everyone = capture_state(recorder->capture)->suspension;
	struct process_state own = { 0 };

	lifecycle_get(follower_lifecycle(recorder->follower), recorder->pid, &own);
	return (everyone > own.suspension ? everyone : own.suspension) & 1;
}

static uint64_t history_length(const struct recorder *recorder, const struct live_thread *thread)
{
	const uint64_t oldest = history_oldest_time(
		recorder->history, &((const struct thread_history *)thread->data)->chain);

	return oldest ? clock_now() - oldest : 0;
}

static uint64_t trigger_firings(const struct trigger_state *trigger)
{
	const uint64_t hits = trigger->hits < trigger->end ? trigger->hits : trigger->end;

	return hits > trigger->delay ? hits - trigger->delay : 0;
}

static void add_process_json(void *json, pid_t pid, const char *command)
{
	process_add_json(json, pid, command);
}

static void add_selection_json(const struct recorder *recorder, struct json *json)
{
	json_open_object(json, "selected");
	for (size_t i = 0; i < recorder->selections.count; i++) {
		const uint64_t plan = recorder->selections.items[i].plan;

		if (!plan)
			continue;
		json_open_array(json, recorder->catalog->tracepoints.items[i]->full_name);
		for (size_t bit = 0; bit < ARRAY_SIZE(destination_names); bit++) {
			if (plan & (1U << bit))
				json_string(json, NULL, destination_names[bit]);
		}
		if (plan & PLAN_TRIGGERS)
			json_string(json, NULL, "trigger");
		json_close_array(json);
	}
	json_close_object(json);
	json_open_array(json, "triggers");
	for (size_t slot = 0; slot < MAX_TRIGGERS; slot++) {
		if (!recorder->settings->triggers[slot].serial)
			continue;
		json_open_object(json, NULL);
		json_string(json, "trigger", recorder->settings->triggers[slot].text);
		json_unsigned(json, "fired",
			      trigger_firings(&capture_state(recorder->capture)->triggers[slot]));
		json_close_object(json);
	}
	json_close_array(json);
}

static void add_history_json(const struct recorder *recorder, struct json *json)
{
	struct destination_totals list[5];
	const size_t count = list_totals(recorder, list);

	json_open_object(json, "destinations");
	for (size_t i = 0; i < count; i++) {
		json_open_object(json, list[i].name);
		json_unsigned(json, "records", list[i].totals.records);
		json_unsigned(json, "lost", list[i].totals.lost);
		json_unsigned(json, "overwritten", list[i].totals.overwritten);
		json_close_object(json);
	}
	json_close_object(json);
	json_unsigned(json, "history_bytes", history_bytes_used(recorder->history));
	json_unsigned(json, "history_max", recorder->options.history_size);
	json_open_array(json, "threads");
	for (const struct live_thread *thread = capture_threads(recorder->capture); thread;
	     thread = thread->hh.next) {
		if (!thread->data)
			continue;
		json_open_object(json, NULL);
		thread_add_json(json, &thread->identity);
		json_unsigned(json, "records",
			      ((const struct thread_history *)thread->data)->chain.records);
		json_double(json, "history_seconds",
			    (double)history_length(recorder, thread) / SECOND);
		json_close_object(json);
	}
	json_close_array(json);
}

static void add_json(const struct recorder *recorder, struct buffer *out)
{
	struct json json = { out };

	json_open_object(&json, NULL);
	json_string(&json, "name", recorder->options.name);
	json_string(&json, "state", "running");
	json_unsigned(&json, "tracer_pid", getpid());
	json_timestamp(&json, "started", recorder->session.start_time);
	json_open_array(&json, "processes");
	follower_each_process(recorder->follower, add_process_json, &json);
	json_close_array(&json);
	json_string(&json, "options", recorder->session.options);
	json_bool(&json, "suspended", is_suspended(recorder));
	json_unsigned(&json, "lost", recorder->lost);
	json_unsigned(&json, "gaps", recorder->gaps);
	json_unsigned(&json, "snaps", recorder->snaps.written);
	json_unsigned(&json, "listeners", recorder->listeners.count);
	add_selection_json(recorder, &json);
	add_history_json(recorder, &json);
	json_open_array(&json, "messages");
	vector_for_each(message, &recorder->recent_messages)
		json_string(&json, NULL, *message);
	json_close_array(&json);
	json_close_object(&json);
	json_end_line(&json);
}

static void add_process_line(void *out, pid_t pid, const char *command)
{
	text_add_field(out, "process", "%d %s", pid, command);
}

static void add_selection_lines(const struct recorder *recorder, struct buffer *out)
{
	for (size_t bit = 0; bit < ARRAY_SIZE(destination_names); bit++) {
		struct buffer names = { 0 };

		for (size_t i = 0; i < recorder->selections.count; i++) {
			if (recorder->selections.items[i].plan & (1U << bit))
				buffer_printf(&names, "%s%s", names.length ? " " : "",
					      recorder->catalog->tracepoints.items[i]->full_name);
		}
		if (names.length)
			text_add_field(out, destination_names[bit], "%s", buffer_string(&names));
		buffer_free(&names);
	}
	for (size_t slot = 0; slot < MAX_TRIGGERS; slot++) {
		if (recorder->settings->triggers[slot].serial)
			text_add_field(out, "trigger", "%s (fired: %llu)",
				       recorder->settings->triggers[slot].text,
				       (unsigned long long)trigger_firings(
					       &capture_state(recorder->capture)->triggers[slot]));
	}
}

static void add_text(const struct recorder *recorder, struct buffer *out)
{
	struct destination_totals list[5];
	const size_t count = list_totals(recorder, list);

	text_add_field(out, "recorder", "%s, %s (tracer pid %d)", recorder->options.name,
		       is_suspended(recorder) ? "suspended" : "running", getpid());
	follower_each_process(recorder->follower, add_process_line, out);
	text_add_field(out, "options", "%s", recorder->session.options);
	add_selection_lines(recorder, out);
	for (size_t i = 0; i < count; i++) {
		const struct history_totals *totals = &list[i].totals;

		if (!i || totals->records || totals->lost)
			text_add_field(out, "records",
				       "%s: %llu, with %llu lost and %llu overwritten",
				       list[i].name, (unsigned long long)totals->records,
				       (unsigned long long)totals->lost,
				       (unsigned long long)totals->overwritten);
	}
	text_add_field(out, "memory",
		       "%zu of %llu KiB of history used; %zu KiB of ring for each of %u CPUs",
		       (size_t)(history_bytes_used(recorder->history) / KIB),
		       (unsigned long long)(recorder->options.history_size / KIB),
		       (size_t)(capture_ring_size(recorder->capture) / KIB),
		       capture_cpu_count(recorder->capture));
	text_add_field(out, "snaps", "%llu", (unsigned long long)recorder->snaps.written);
	if (recorder->gaps)
		text_add_field(out, "gaps", "%llu", (unsigned long long)recorder->gaps);
	for (const struct live_thread *thread = capture_threads(recorder->capture); thread;
	     thread = thread->hh.next) {
		if (thread->data)
			text_add_field(out, "thread", "%u %s: %.3f seconds of history",
				       thread->identity.tid, thread->identity.name,
				       (double)history_length(recorder, thread) / SECOND);
	}
	vector_for_each(message, &recorder->recent_messages)
		text_add_field(out, "said", "%s", *message);
}

void recorder_add_status(struct recorder *recorder, enum report_format format, struct buffer *out)
{
	recorder_drain(recorder);
	(format == REPORT_JSON ? add_json : add_text)(recorder, out);
}
