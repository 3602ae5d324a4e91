#include "recorder/status.h"

#include <sys/param.h>
#include <unistd.h>

#include "records/record_json.h"
#include "util/text.h"

/* The history's two buffers, printing, and the two outputs. */
#define MAX_TOTALS 5

static const struct {
	unsigned int bit;
	const char *name;
} destinations[] = {
	{ TO_MINIMAL, "minimal" }, { TO_MAXIMAL, "maximal" },     { TO_COUNT, "count" },
	{ TO_PRINT, "print" },     { TO_EXCEPTION, "exception" }, { TO_EXTERNAL, "external" },
};

static const char *const way_names[] = {
	[0] = "none", [WAY_LANE] = "lane", [WAY_KERNEL] = "kernel", [WAY_LANE | WAY_KERNEL] = "both"
};

struct destination_totals {
	const char *name;
	struct record_totals totals;
};

static struct record_totals output_totals(const struct output *output)
{
	return (struct record_totals){ output_records(output), output_lost(output) };
}

static size_t list_totals(const struct status *status, struct destination_totals list[MAX_TOTALS])
{
	const struct history *history = store_history(status->store);
	const struct line_stream *print = console_print_stream(status->console);
	const struct output *output = store_output(status->store, MAIN_OUTPUT);
	const struct output *exceptions = store_output(status->store, EXCEPTION_OUTPUT);
	size_t count = 0;

	list[count++] =
		(struct destination_totals){ "history", history_totals(history, TO_BUFFER) };
	list[count++] =
		(struct destination_totals){ "exception", history_totals(history, TO_EXCEPTION) };
	list[count++] = (struct destination_totals){ "print", { print->records, print->lost } };
	if (output->path)
		list[count++] = (struct destination_totals){ "output", output_totals(output) };
	if (exceptions->path)
		list[count++] = (struct destination_totals){ "exception.output",
							     output_totals(exceptions) };
	return count;
}

struct kernel_tallies {
	struct kernel_tally history;
	struct kernel_tally output;
};

static struct kernel_tallies tally_kernel_records(const struct status *status)
{
	const struct history *history = store_kernel_history(status->store);
	struct kernel_tallies tallies = { .output = output_kernel_tally(
						  store_output(status->store, MAIN_OUTPUT)) };

	if (history)
		tallies.history = history_kernel_tally(history);
	return tallies;
}

/* The later of the two changes holds. See suspension_at. */
static bool is_suspended(const struct status *status)
{
	const uint64_t everyone = capture_state(status->capture)->suspension;
	struct process_state own = { 0 };

	lifecycle_get(follower_lifecycle(status->follower), status->pid, &own);
	return (everyone > own.suspension ? everyone : own.suspension) & 1;
}

static double history_seconds(const struct status *status, const struct thread_state *state)
{
	const uint64_t oldest = history_oldest_time(store_history(status->store), &state->chain);

	return oldest ? (double)(clock_now() - oldest) / SECOND : 0;
}

static void add_process_json(void *json, pid_t pid, const char *command)
{
	process_add_json(json, pid, command);
}

static void add_selection_json(const struct status *status, struct json *json)
{
	const struct settings *settings = selection_settings(status->selection);

	json_open_object(json, "selected");
	vector_for_each(each, &status->catalog->tracepoints) {
		const uint64_t plan = selection_of(status->selection, *each).plan;

		if (!plan)
			continue;
		json_open_array(json, (*each)->full_name);
		for (size_t i = 0; i < ARRAY_SIZE(destinations); i++) {
			if (plan & destinations[i].bit)
				json_string(json, NULL, destinations[i].name);
		}
		if (plan & PLAN_TRIGGERS)
			json_string(json, NULL, "trigger");
		json_close_array(json);
	}
	json_close_object(json);
	json_open_array(json, "triggers");
	for (size_t slot = 0; slot < MAX_TRIGGERS; slot++) {
		if (!settings->triggers[slot].serial)
			continue;
		json_open_object(json, NULL);
		json_string(json, "trigger", settings->triggers[slot].text);
		json_unsigned(json, "fired", triggers_times_fired(status->triggers, slot));
		json_close_object(json);
	}
	json_close_array(json);
}

static void add_ways_json(const struct status *status, struct json *json)
{
	uint8_t *ways = lanes_find_ways(status->lanes, status->catalog);

	json_open_object(json, "ways");
	vector_for_each(each, &status->catalog->tracepoints) {
		if (selection_of(status->selection, *each).plan)
			json_string(json, (*each)->full_name, way_names[ways[(*each)->index]]);
	}
	json_close_object(json);
	free(ways);
}

static void add_history_json(const struct status *status, struct json *json)
{
	struct destination_totals list[MAX_TOTALS];
	const size_t count = list_totals(status, list);
	const struct kernel_tallies kernel = tally_kernel_records(status);

	json_open_object(json, "destinations");
	for (size_t i = 0; i < count; i++)
		record_totals_add_json(json, list[i].name, &list[i].totals);
	json_close_object(json);
	json_open_object(json, "kernel_records");
	kernel_tally_add_json(json, "history", &kernel.history);
	if (store_output(status->store, MAIN_OUTPUT)->path)
		kernel_tally_add_json(json, "output", &kernel.output);
	json_close_object(json);
	json_unsigned(json, "history_bytes", history_bytes_used(store_history(status->store)));
	json_unsigned(json, "history_max", history_size_limit(store_history(status->store)));
	json_open_array(json, "threads");
	for (const struct live_thread *thread = capture_threads(status->capture); thread;
	     thread = thread->hh.next) {
		const struct thread_state *state = thread->data;

		if (!state)
			continue;
		json_open_object(json, NULL);
		thread_add_json(json, &thread->identity);
		json_unsigned(json, "records", state->chain.records);
		json_double(json, "history_seconds", history_seconds(status, state));
		json_close_object(json);
	}
	json_close_array(json);
}

static void add_json(const struct status *status, struct buffer *out)
{
	const struct session *session = store_session(status->store);
	struct json json = { out };

	json_open_object(&json, NULL);
	json_string(&json, "name", session->recorder);
	json_string(&json, "state", "running");
	json_unsigned(&json, "tracer_pid", getpid());
	json_timestamp(&json, "started", session->start_time);
	json_open_array(&json, "processes");
	follower_each_process(status->follower, add_process_json, &json);
	json_close_array(&json);
	json_string(&json, "options", session->options);
	json_bool(&json, "suspended", is_suspended(status));
	json_unsigned(&json, "lost", router_lost(status->router));
	json_unsigned(&json, "gaps", router_gaps(status->router));
	json_unsigned(&json, "snaps", snaps_written(status->snaps));
	json_unsigned(&json, "listeners", router_sink_count(status->router, TO_EXTERNAL));
	add_selection_json(status, &json);
	add_ways_json(status, &json);
	add_history_json(status, &json);
	json_open_array(&json, "messages");
	vector_for_each(message, console_recent_notices(status->console))
		json_string(&json, NULL, *message);
	json_close_array(&json);
	json_close_object(&json);
	json_end_line(&json);
}

static void add_process_line(void *out, pid_t pid, const char *command)
{
	text_add_field(out, "process", "%d %s", pid, command);
}

static void add_selection_lines(const struct status *status, struct buffer *out)
{
	const struct settings *settings = selection_settings(status->selection);

	for (size_t i = 0; i < ARRAY_SIZE(destinations); i++) {
		struct buffer names = { 0 };

		vector_for_each(each, &status->catalog->tracepoints) {
			if (selection_of(status->selection, *each).plan & destinations[i].bit)
				buffer_printf(&names, "%s%s", names.length ? " " : "",
					      (*each)->full_name);
		}
		if (names.length)
			text_add_field(out, destinations[i].name, "%s", buffer_string(&names));
		buffer_free(&names);
	}
	for (size_t slot = 0; slot < MAX_TRIGGERS; slot++) {
		if (settings->triggers[slot].serial)
			text_add_field(
				out, "trigger", "%s (fired: %llu)", settings->triggers[slot].text,
				(unsigned long long)triggers_times_fired(status->triggers, slot));
	}
}

/* With no lane, every hit goes to the kernel, which is not worth saying. */
static void add_way_lines(const struct status *status, struct buffer *out)
{
	uint8_t *ways;

	if (!lanes_were_found(status->lanes))
		return;
	ways = lanes_find_ways(status->lanes, status->catalog);
	for (size_t way = 0; way < ARRAY_SIZE(way_names); way++) {
		struct buffer names = { 0 };

		vector_for_each(each, &status->catalog->tracepoints) {
			if (ways[(*each)->index] == way &&
			    selection_of(status->selection, *each).plan)
				buffer_printf(&names, " %s", (*each)->full_name);
		}
		if (names.length)
			text_add_field(out, "way", "%s:%s",
				       way ? way_names[way] : "none, for lack of BPF",
				       buffer_string(&names));
		buffer_free(&names);
	}
	free(ways);
}

static void add_text(const struct status *status, struct buffer *out)
{
	const struct session *session = store_session(status->store);
	struct destination_totals list[MAX_TOTALS];
	const size_t count = list_totals(status, list);
	const struct kernel_tallies kernel = tally_kernel_records(status);

	text_add_field(out, "recorder", "%s, %s (tracer pid %d)", session->recorder,
		       is_suspended(status) ? "suspended" : "running", getpid());
	follower_each_process(status->follower, add_process_line, out);
	text_add_field(out, "options", "%s", session->options);
	add_selection_lines(status, out);
	add_way_lines(status, out);
	for (size_t i = 0; i < count; i++) {
		const struct record_totals *totals = &list[i].totals;

		if (!i || totals->records || totals->lost)
			record_totals_add_field("records", list[i].name, totals, out);
	}
	kernel_tally_add_fields("history", &kernel.history, out);
	kernel_tally_add_fields("output", &kernel.output, out);
	text_add_field(out, "memory",
		       "%zu of %llu KiB of history used; %zu KiB of ring for each of %u CPUs",
		       (size_t)(history_bytes_used(store_history(status->store)) / KIB),
		       (unsigned long long)(history_size_limit(store_history(status->store)) / KIB),
		       (size_t)(capture_ring_size(status->capture) / KIB),
		       capture_ring_count(status->capture));
	text_add_field(out, "snaps", "%llu", (unsigned long long)snaps_written(status->snaps));
	if (router_gaps(status->router))
		text_add_field(out, "gaps", "%llu",
			       (unsigned long long)router_gaps(status->router));
	for (const struct live_thread *thread = capture_threads(status->capture); thread;
	     thread = thread->hh.next) {
		const struct thread_state *state = thread->data;

		if (state)
			text_add_field(out, "thread", "%u %s: %.3f seconds of history",
				       thread->identity.tid, thread->identity.name,
				       history_seconds(status, state));
	}
	vector_for_each(message, console_recent_notices(status->console))
		text_add_field(out, "said", "%s", *message);
}

void status_add_report(const struct status *status, enum report_format format, struct buffer *out)
{
	router_drain(status->router);
	(format == REPORT_JSON ? add_json : add_text)(status, out);
}

static void add_totals(const struct status *status, struct buffer *out)
{
	const struct output *output = store_output(status->store, MAIN_OUTPUT);
	const unsigned long long hits = counts_total(status->counts);
	const unsigned long long lost = router_lost(status->router);
	const unsigned long long gaps = router_gaps(status->router);
	const unsigned long long not_printed = console_print_stream(status->console)->lost;
	const unsigned long long not_written = output_lost(output);
	const struct kernel_tallies kernel = tally_kernel_records(status);

	buffer_printf(out, "%llu hit%s, %llu lost", hits, hits == 1 ? "" : "s", lost);
	if (gaps)
		buffer_printf(out, ", %llu gap%s", gaps, gaps == 1 ? "" : "s");
	if (not_printed > lost)
		buffer_printf(out, ", %llu not printed", not_printed);
	if (not_written > lost)
		buffer_printf(out, ", %llu not written", not_written);
	for (enum kernel_source i = 0; i < KERNEL_SOURCE_COUNT; i++) {
		const unsigned long long missing =
			MAX(kernel.history.of[i].lost, kernel.output.of[i].lost);

		if (missing)
			buffer_printf(out, ", %llu %s lost", missing, kernel_source_name(i));
	}
	if (output->path) {
		buffer_printf(out, "; %llu written to ",
			      (unsigned long long)output_records(output));
		output_add_paths(output, out);
	}
}

void status_show_summary(const struct status *status, bool shows_totals)
{
	struct buffer text = { 0 };

	counts_show_hints(status->counts, status->console);
	counts_add_selected(status->counts, status->selection, &text);
	/* So that on a terminal the summary comes after the printed records. */
	stream_wait(console_print_stream(status->console));
	console_write(status->console, &text);
	if (shows_totals) {
		text.length = 0;
		add_totals(status, &text);
		console_notice(status->console, "%s", buffer_string(&text));
	}
	buffer_free(&text);
}
