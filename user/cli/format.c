/* `format`: prints the records of traces. */
#include "cli/commands.h"
#include "cli/describe.h"
#include "cli/traces.h"
#include "spans/printer.h"
#include "util/number.h"
#include "util/text.h"

#define BATCH_SIZE (64 * KIB)

static int print_records(struct tn_reader *reader, const struct record_filter *filter,
			 struct printer *printer, struct buffer *out)
{
	int result = 0;

	for (const struct tn_record *next; !result && (next = tn_reader_next(reader));) {
		printer_take(printer, next->source, next->record,
			     record_filter_choose(filter, next->record), out);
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

static int print_traces(struct tn_reader *reader, const struct record_filter *filter,
			struct printer *printer)
{
	const source_vector *sources = &reader->source_list;
	const bool as_text = printer->style != PRINT_JSON;
	struct buffer out = { 0 };

	for (size_t i = 0; as_text && i < sources->count; i++) {
		describe_trace(sources->items[i]->path, sources->items[i]->facts, &out);
		buffer_add_char(&out, '\n');
	}
	if (as_text)
		layout_add_heading(printer->indent, printer->layout.thread_display,
				   sources->items[0]->catalog, &out);
	if (print_records(reader, filter, printer, &out)) {
		buffer_free(&out);
		return EXIT_FAILURE;
	}
	for (size_t i = 0; as_text && i < sources->count; i++)
		add_ending(&sources->items[i]->facts->summary, &out);
	return output_finish_with(&out);
}

int command_format(const struct command_kind *kind, int count, char **arguments)
{
	struct traces traces = { 0 };
	struct printer printer = { 0 };
	struct thread_flags threads = { 0 };
	bool as_json = false, wants_kernel = false;
	const struct flag flags[] = {
		{ "json", 0, FLAG_SWITCH, &as_json, NULL, "a line of JSON for each record" },
		{ "indent", 0, FLAG_SWITCH, &printer.indent, NULL,
		  "indent what happens inside spans" },
		{ "kernel", 0, FLAG_SWITCH, &wants_kernel, NULL,
		  "the kernel records too, such as waits and crashes" },
		THREAD_FLAGS(threads),
		FILTER_FLAGS(traces.filter),
	};
	const struct operands operands =
		arguments_parse(kind, flags, ARRAY_SIZE(flags), count, arguments);
	int status;

	if (!operands.count)
		return usage_error(kind, "give the trace to print");
	status = traces_open(&traces, operands);
	if (status)
		return status;
	if (wants_kernel)
		tn_reader_include_kernel(traces.reader);
	printer.style = as_json ? PRINT_JSON : PRINT_FORMATTED;
	printer.layout.thread_display = thread_display_of(threads);
	status = print_traces(traces.reader, &traces.filter, &printer);
	printer_free(&printer);
	return traces_close(&traces, status);
}
