/* Hit counts, for `counts`, for trace files, and for the summary at exit. */
#include "recorder/parts.h"
#include "util/json.h"
#include "util/text.h"

uint64_t recorder_hits(const struct recorder *recorder, const struct tracepoint *tracepoint)
{
	uint64_t hits = 0;

	for (unsigned int cpu = 0; cpu < capture_cpu_count(recorder->capture); cpu++)
		hits += capture_hits_on_cpu(recorder->capture, tracepoint, cpu);
	return hits;
}

/* Every program that links libtracenote has its marks, and most use none of them. */
static bool is_listed(const struct recorder *recorder, const struct tracepoint *tracepoint)
{
	return capture_has_counted(recorder->capture, tracepoint) &&
	       (strcmp(tracepoint->component, MARKS_COMPONENT) != 0 ||
		recorder_hits(recorder, tracepoint));
}

/*
 * At the end the kernel's own figures are used, so that they check the records rather than echo
 * them.
 */
void recorder_count_hits(void *context, struct summary *summary)
{
	const struct recorder *recorder = context;

	vector_for_each(each, &recorder->catalog->tracepoints) {
		if (is_listed(recorder, *each))
			vector_push(
				&summary->counts,
				(struct hit_count){
					string_copy((*each)->full_name),
					recorder->has_all_records
						? recorder_hits(recorder, *each)
						: capture_hits_given(recorder->capture, *each) });
	}
}

static void add_json(const struct recorder *recorder, const struct tracepoint *tracepoint,
		     bool per_cpu, struct json *json)
{
	if (!per_cpu) {
		json_unsigned(json, tracepoint->full_name, recorder_hits(recorder, tracepoint));
		return;
	}
	json_open_array(json, tracepoint->full_name);
	for (unsigned int cpu = 0; cpu < capture_cpu_count(recorder->capture); cpu++)
		json_unsigned(json, NULL, capture_hits_on_cpu(recorder->capture, tracepoint, cpu));
	json_close_array(json);
}

void recorder_add_count_line(const struct recorder *recorder, const struct tracepoint *tracepoint,
			     bool per_cpu, struct buffer *out)
{
	const size_t start = out->length;

	text_escape_string(out, tracepoint->full_name);
	buffer_pad(out, start, 40);
	buffer_printf(out, " %12llu", (unsigned long long)recorder_hits(recorder, tracepoint));
	for (unsigned int cpu = 0; per_cpu && cpu < capture_cpu_count(recorder->capture); cpu++)
		buffer_printf(out, "  cpu%u=%llu", cpu,
			      (unsigned long long)capture_hits_on_cpu(recorder->capture, tracepoint,
								      cpu));
	buffer_add_char(out, '\n');
}

static void add_label(struct buffer *out, const char *name, const char *value)
{
	struct buffer safe = { 0 };

	text_escape_string(&safe, value);
	buffer_printf(out, "%s=\"", name);
	for (size_t i = 0; i < safe.length; i++) {
		if (safe.data[i] == '\\' || safe.data[i] == '"')
			buffer_add_char(out, '\\');
		buffer_add_char(out, safe.data[i]);
	}
	buffer_add_char(out, '"');
	buffer_free(&safe);
}

static void add_prometheus(const struct recorder *recorder, const struct tracepoint *tracepoint,
			   bool per_cpu, struct buffer *out)
{
	for (unsigned int cpu = 0; cpu < (per_cpu ? capture_cpu_count(recorder->capture) : 1);
	     cpu++) {
		add_label(out, "tracenote_hits_total{recorder", recorder->options.name);
		add_label(out, ",component", tracepoint->component);
		add_label(out, ",name", tracepoint->name);
		if (per_cpu)
			buffer_printf(out, ",cpu=\"%u\"", cpu);
		buffer_printf(out, "} %llu\n",
			      (unsigned long long)(per_cpu ? capture_hits_on_cpu(recorder->capture,
										 tracepoint, cpu)
							   : recorder_hits(recorder, tracepoint)));
	}
}

void recorder_add_counts(struct recorder *recorder, enum report_format format, bool per_cpu,
			 struct buffer *out)
{
	struct json json = { out };

	if (format == REPORT_JSON)
		json_open_object(&json, NULL);
	if (format == REPORT_PROMETHEUS)
		buffer_add_string(
			out,
			"# HELP tracenote_hits_total Hits of a tracepoint while it was selected.\n"
			"# TYPE tracenote_hits_total counter\n");
	vector_for_each(each, &recorder->catalog->tracepoints) {
		if (!is_listed(recorder, *each))
			continue;
		if (format == REPORT_JSON)
			add_json(recorder, *each, per_cpu, &json);
		else
			(format == REPORT_TEXT ? recorder_add_count_line
					       : add_prometheus)(recorder, *each, per_cpu, out);
	}
	if (format == REPORT_JSON) {
		json_close_object(&json);
		json_end_line(&json);
	}
}
