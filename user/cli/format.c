#include "base/number.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/describe.h"
#include "cli/filter.h"
#include "trace/merge.h"

#define BATCH_SIZE (64 * KIB)

static int print_records(struct trace_merge *merge, const struct record_filter *filter,
			 struct printer *printer, struct buffer *out)
{
	int result = 0;

	for (const struct record *record; !result && (record = trace_merge_next(merge));) {
		if (record_filter_passes(filter, record))
			printer_add(printer, record, out);
		if (out->length >= BATCH_SIZE)
			result = output_write(out);
	}
	return result;
}

static void add_ending(const struct summary *summary, struct buffer *out)
{
	if (summary->open_spans.count || summary->overwritten || summary->lost)
		buffer_add_char(out, '\n');
	describe_open_spans(summary, out);
	if (summary->overwritten || summary->lost)
		text_add_field(out, "not here",
			       "%llu earlier records were overwritten, and %llu were lost",
			       (unsigned long long)summary->overwritten,
			       (unsigned long long)summary->lost);
}

/* A misspelt name would otherwise just show nothing. */
static void check_names(const struct trace_merge *merge, const struct record_filter *filter)
{
	vector_for_each(selector, &filter->selectors) {
		struct error error;
		int result = -ENOENT;

		for (size_t i = 0; result && i < merge->sources.count; i++)
			result = selector_check(
				selector, trace_reader_catalog(merge->sources.items[i].reader),
				&error);
		if (result)
			notice("warning: nothing in the trace matches %s; `tracenote info` shows what is there",
			       selector->text);
	}
}

static int print_traces(struct trace_merge *merge, const struct record_filter *filter,
			struct printer *printer)
{
	const bool as_text = printer->style != PRINT_JSON;
	struct buffer out = { 0 };
	struct error error;
	int status;

	for (size_t i = 0; as_text && i < merge->sources.count; i++) {
		describe_trace(merge->sources.items[i].path,
			       trace_reader_facts(merge->sources.items[i].reader), &out);
		buffer_add_char(&out, '\n');
	}
	if (as_text)
		printer_add_heading(&out);
	if (print_records(merge, filter, printer, &out)) {
		buffer_free(&out);
		return EXIT_FAILURE;
	}
	for (size_t i = 0; as_text && i < merge->sources.count; i++)
		add_ending(&trace_reader_facts(merge->sources.items[i].reader)->summary, &out);
	status = output_finish_with(&out);
	check_names(merge, filter);
	vector_for_each(source, &merge->sources) {
		if (trace_reader_check(source->reader, &error))
			status = failure(&error);
		else if (trace_reader_facts(source->reader)->summary.recovered)
			notice("warning: %s is incomplete: it was recovered from a tracer that died, so its last hits may be missing",
			       source->path);
	}
	return status;
}

int command_format(const struct command_kind *kind, int count, char **arguments)
{
	struct record_filter filter = { 0 };
	struct printer printer = { 0 };
	bool as_json = false;
	const struct flag flags[] = {
		{ "json", 0, FLAG_SWITCH, &as_json, NULL, "a line of JSON for each record" },
		{ "indent", 0, FLAG_SWITCH, &printer.indent, NULL,
		  "indent what happens inside spans" },
		{ "threads", 0, FLAG_STRING, &filter.threads, "LIST",
		  "only these: tids, in decimal or 0x, or names with * and ?" },
		{ "only", 0, FLAG_STRING, &filter.only, "SPEC",
		  "only these tracepoints, as for -X" },
		{ "since", 0, FLAG_STRING, &filter.since, "TIME",
		  "from 1.5s in, 09:30:05.120 (UTC), a date and time, or a time_ns" },
		{ "until", 0, FLAG_STRING, &filter.until, "TIME", "up to and including that time" },
	};
	const struct operands operands =
		arguments_parse(kind, flags, ARRAY_SIZE(flags), count, arguments);
	struct trace_merge merge;
	struct error error;
	int status = EXIT_USAGE;

	if (!operands.count)
		return usage_error(kind, "give the trace to print");
	if (trace_merge_open(&merge, operands.items, operands.count, &error))
		return failure(&error);
	printer.style = as_json ? PRINT_JSON : PRINT_FORMATTED;
	if (record_filter_prepare(&filter, merge.heap.count ? merge.heap.items[0].time : 0, &error))
		error_print(&error);
	else
		status = print_traces(&merge, &filter, &printer);
	record_filter_free(&filter);
	printer_free(&printer);
	trace_merge_close(&merge);
	return status;
}
