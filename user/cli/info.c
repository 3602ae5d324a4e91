/* `info`: says what a trace holds, and whether it is complete. */
#include <sys/param.h>

#include "cli/commands.h"
#include "cli/describe.h"
#include "records/record_json.h"
#include "trace/merge.h"
#include "util/text.h"

/* What is really in the file, whatever its summary says. */
struct tally {
	uint64_t records;
	uint64_t lost;
	uint64_t gaps;
	uint64_t first_time;
	uint64_t last_time;
	struct kernel_tally kernel;
	bool is_complete;
	VECTOR(uint64_t) by_tracepoint;
	struct summary found; /* its counts stand in when the file has none */
};

static void count_records(struct tn_reader *reader, struct tally *tally)
{
	const struct catalog *catalog = reader->source_list.items[0]->catalog;
	const struct summary *summary = &reader->source_list.items[0]->facts->summary;

	for (const struct tn_record *next; (next = reader_next_of(reader, true));) {
		const struct record *record = next->record;

		kernel_tally_count(&tally->kernel, record);
		tally->gaps += record->kind == RECORD_LOSS && record->loss.gap;
		if (record->kind != RECORD_HIT)
			continue;
		tally->last_time = record_wall_time(record);
		if (!tally->records++)
			tally->first_time = tally->last_time;
		vector_reach(&tally->by_tracepoint, record->site->tracepoint->index);
		tally->by_tracepoint.items[record->site->tracepoint->index]++;
	}
	tally->lost = tn_reader_lost(reader);
	for (size_t i = 0; i < KERNEL_SOURCE_COUNT; i++) {
		struct record_totals *totals = &tally->kernel.of[i];

		totals->lost = MAX(totals->lost, summary->kernel.of[i].lost);
		totals->overwritten = summary->kernel.of[i].overwritten;
	}
	for (size_t i = 0; i < catalog->tracepoints.count; i++)
		vector_push(&tally->found.counts,
			    (struct hit_count){
				    string_copy(catalog->tracepoints.items[i]->full_name),
				    i < tally->by_tracepoint.count ? tally->by_tracepoint.items[i]
								   : 0 });
}

static const struct summary *counts_of(const struct trace_facts *facts, const struct tally *tally)
{
	return facts->has_summary && !facts->summary.recovered ? &facts->summary : &tally->found;
}

static void add_open_spans(struct json *json, const struct summary *summary)
{
	json_open_array(json, "open_spans");
	vector_for_each(span, &summary->open_spans)
		open_span_add_json(json, span);
	json_close_array(json);
}

static void add_json(const struct trace_facts *facts, const struct tally *tally, struct buffer *out)
{
	const struct session *session = &facts->session;
	struct json json = { out };

	json_open_object(&json, NULL);
	json_unsigned(&json, "records", tally->records);
	json_unsigned(&json, "lost", tally->lost);
	json_unsigned(&json, "overwritten", facts->summary.overwritten);
	json_unsigned(&json, "gaps", tally->gaps);
	json_bool(&json, "complete", tally->is_complete);
	json_open_object(&json, "counts");
	vector_for_each(count, &counts_of(facts, tally)->counts)
		json_unsigned(&json, count->name, count->hits);
	json_close_object(&json);
	json_open_array(&json, "processes");
	vector_for_each(process, &facts->processes)
		process_add_json(&json, process->pid, process->command);
	json_close_array(&json);
	json_string(&json, "host", session->host);
	json_string(&json, "kernel", session->kernel);
	json_string(&json, "machine", session->machine);
	json_string(&json, "version", session->version);
	json_string(&json, "recorder", session->recorder);
	json_string(&json, "options", session->options);
	json_timestamp(&json, "started", session->start_time);
	json_timestamp(&json, "ended", facts->summary.end_time);
	json_timestamp(&json, "first_record", tally->first_time);
	json_timestamp(&json, "last_record", tally->last_time);
	json_string(&json, "snap_reason", session->snap_reason);
	add_open_spans(&json, &facts->summary);
	kernel_tally_add_json(&json, "kernel_records", &tally->kernel);
	json_close_object(&json);
	json_end_line(&json);
}

static void add_text(const char *path, const struct trace_facts *facts, const struct tally *tally,
		     struct buffer *out)
{
	describe_trace(path, facts, out);
	describe_time("first record", tally->first_time, out);
	describe_time("last record", tally->last_time, out);
	describe_time("ended", facts->summary.end_time, out);
	text_add_field(out, "records", "%llu", (unsigned long long)tally->records);
	text_add_field(out, "lost", "%llu", (unsigned long long)tally->lost);
	text_add_field(out, "overwritten", "%llu", (unsigned long long)facts->summary.overwritten);
	if (tally->gaps)
		text_add_field(out, "gaps", "%llu", (unsigned long long)tally->gaps);
	kernel_tally_add_fields("", &tally->kernel, out);
	text_add_field(out, "complete", "%s", tally->is_complete ? "yes" : "no, it is incomplete");
	describe_open_spans(&facts->summary, out);
	vector_for_each(count, &counts_of(facts, tally)->counts)
		text_add_field(out, "hits", "%-32s %llu", count->name,
			       (unsigned long long)count->hits);
}

int command_info(const struct command_kind *kind, int count, char **arguments)
{
	bool as_json = false;
	const struct flag flag = { "json", 0, FLAG_SWITCH, &as_json, NULL, "as one JSON object" };
	const struct operands operands = arguments_parse(kind, &flag, 1, count, arguments);
	const struct trace_facts *facts;
	struct tn_reader *reader;
	struct buffer out = { 0 };
	struct tally tally = { 0 };
	int result, status;

	if (operands.count != 1)
		return usage_error(kind, "give one trace");
	if (tn_reader_open(operands.items[0], &reader))
		return failure(reader_failure());
	count_records(reader, &tally);
	facts = reader->source_list.items[0]->facts;
	result = tn_reader_check(reader);
	tally.is_complete = !result && !facts->summary.recovered;
	if (as_json)
		add_json(facts, &tally, &out);
	else
		add_text(operands.items[0], facts, &tally, &out);
	status = output_finish_with(&out);
	vector_free(&tally.by_tracepoint);
	summary_free(&tally.found);
	tn_reader_close(reader);
	return result ? failure(reader_failure()) : status;
}
