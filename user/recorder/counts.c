#include "recorder/counts.h"

#include "util/json.h"
#include "util/prometheus.h"
#include "util/text.h"

#define NAME_COLUMN_WIDTH 40

static uint64_t hits_of(const struct counts *counts, const struct tracepoint *tracepoint)
{
	uint64_t hits = 0;

	for (unsigned int cpu = 0; cpu < capture_cpu_count(counts->capture); cpu++)
		hits += capture_hits_on_cpu(counts->capture, tracepoint, cpu);
	return hits;
}

uint64_t counts_total(const struct counts *counts)
{
	uint64_t hits = 0;

	vector_for_each(each, &counts->catalog->tracepoints)
		hits += hits_of(counts, *each);
	return hits;
}

bool counts_exceed_drained(const struct counts *counts)
{
	vector_for_each(each, &counts->catalog->tracepoints) {
		if (hits_of(counts, *each) != capture_hits_given(counts->capture, *each))
			return true;
	}
	return false;
}

/* Unused marks are left out, since every program that links libtracenote has them all. */
static bool is_listed(const struct counts *counts, const struct tracepoint *tracepoint)
{
	return capture_has_counted(counts->capture, tracepoint) &&
	       (strcmp(tracepoint->component, MARKS_COMPONENT) != 0 || hits_of(counts, tracepoint));
}

/*
 * While tracing goes on, only drained hits are counted, so that the counts agree with the records.
 * The final counts are the kernel's own, which makes them an independent check of the records.
 */
void counts_add_to_summary(const struct counts *counts, struct summary *summary)
{
	vector_for_each(each, &counts->catalog->tracepoints) {
		if (is_listed(counts, *each))
			vector_push(&summary->counts,
				    (struct hit_count){
					    string_copy((*each)->full_name),
					    counts->are_final
						    ? hits_of(counts, *each)
						    : capture_hits_given(counts->capture, *each) });
	}
}

static void add_json(const struct counts *counts, const struct tracepoint *tracepoint, bool per_cpu,
		     struct json *json)
{
	if (!per_cpu) {
		json_unsigned(json, tracepoint->full_name, hits_of(counts, tracepoint));
		return;
	}
	json_open_array(json, tracepoint->full_name);
	for (unsigned int cpu = 0; cpu < capture_cpu_count(counts->capture); cpu++)
		json_unsigned(json, NULL, capture_hits_on_cpu(counts->capture, tracepoint, cpu));
	json_close_array(json);
}

static void add_line(const struct counts *counts, const struct tracepoint *tracepoint, bool per_cpu,
		     struct buffer *out)
{
	const size_t start = out->length;

	text_escape_string(out, tracepoint->full_name);
	buffer_pad(out, start, NAME_COLUMN_WIDTH);
	buffer_printf(out, " %12llu", (unsigned long long)hits_of(counts, tracepoint));
	for (unsigned int cpu = 0; per_cpu && cpu < capture_cpu_count(counts->capture); cpu++)
		buffer_printf(
			out, "  cpu%u=%llu", cpu,
			(unsigned long long)capture_hits_on_cpu(counts->capture, tracepoint, cpu));
	buffer_add_char(out, '\n');
}

static void add_prometheus(const struct counts *counts, const struct tracepoint *tracepoint,
			   bool per_cpu, struct buffer *out)
{
	for (unsigned int cpu = 0; cpu < (per_cpu ? capture_cpu_count(counts->capture) : 1);
	     cpu++) {
		prometheus_add_hits_labels(out, counts->recorder_name, tracepoint->component,
					   tracepoint->name);
		if (per_cpu)
			buffer_printf(out, ",cpu=\"%u\"", cpu);
		buffer_printf(out, "} %llu\n",
			      (unsigned long long)(per_cpu ? capture_hits_on_cpu(counts->capture,
										 tracepoint, cpu)
							   : hits_of(counts, tracepoint)));
	}
}

void counts_add_report(const struct counts *counts, enum report_format format, bool per_cpu,
		       struct buffer *out)
{
	struct json json = { out };

	if (format == REPORT_JSON)
		json_open_object(&json, NULL);
	if (format == REPORT_PROMETHEUS)
		prometheus_begin_hits(out);
	vector_for_each(each, &counts->catalog->tracepoints) {
		if (!is_listed(counts, *each))
			continue;
		if (format == REPORT_JSON)
			add_json(counts, *each, per_cpu, &json);
		else
			(format == REPORT_TEXT ? add_line : add_prometheus)(counts, *each, per_cpu,
									    out);
	}
	if (format == REPORT_JSON) {
		json_close_object(&json);
		json_end_line(&json);
	}
}

void counts_add_selected(const struct counts *counts, const struct selection *selection,
			 struct buffer *out)
{
	vector_for_each(each, &counts->catalog->tracepoints) {
		if ((selection_of(selection, *each).plan & TO_COUNT) && hits_of(counts, *each))
			add_line(counts, *each, false, out);
	}
}

/*
 * A hint says what the program needs for a probe to fire, such as a flag of the JVM. A hit of any
 * tracepoint with that hint shows that the need is met.
 */
static bool hint_has_hits(const struct counts *counts, const char *hint)
{
	vector_for_each(each, &counts->catalog->tracepoints) {
		if ((*each)->hint && strcmp((*each)->hint, hint) == 0 && hits_of(counts, *each))
			return true;
	}
	return false;
}

void counts_show_hints(const struct counts *counts, struct console *console)
{
	string_vector seen = { 0 };

	vector_for_each(each, &counts->catalog->tracepoints) {
		const struct tracepoint *tracepoint = *each;

		if (!tracepoint->hint || !capture_has_counted(counts->capture, tracepoint) ||
		    names_contain(&seen, tracepoint->hint))
			continue;
		if (!hint_has_hits(counts, tracepoint->hint))
			console_notice(console, "%s never fired: %s", tracepoint->full_name,
				       tracepoint->hint);
		vector_push(&seen, tracepoint->hint);
	}
	vector_free(&seen);
}
