#include "cli/traces.h"

#include <sys/stat.h>

#include "cli/progress.h"
#include "os/file.h"

int traces_open(struct traces *traces, struct operands paths)
{
	struct error error;

	file_raise_limit();
	if (tn_reader_open_all((const char *const *)paths.items, paths.count, &traces->reader))
		return failure(reader_failure());
	if (record_filter_prepare(&traces->filter, reader_first_time(traces->reader), &error) == 0)
		return EXIT_SUCCESS;
	error_print(&error);
	return traces_close(traces, EXIT_USAGE);
}

/* A misspelt name would otherwise just show nothing. */
static void check_names(const struct traces *traces)
{
	const struct tn_reader *reader = traces->reader;

	vector_for_each(selector, &traces->filter.selectors) {
		struct error error;
		int result = -ENOENT;

		for (size_t i = 0; result && i < reader->sources.count; i++)
			result = selector_check(
				selector, trace_reader_catalog(reader->sources.items[i].reader),
				&error);
		if (result)
			notice("warning: nothing in the trace matches %s; `tracenote info` shows what is there",
			       selector->text);
	}
}

static int check_files(const struct tn_reader *reader)
{
	int status = EXIT_SUCCESS;
	struct error error;

	vector_for_each(source, &reader->sources) {
		if (trace_reader_check(source->reader, &error))
			status = failure(&error);
		else if (trace_reader_facts(source->reader)->summary.recovered)
			notice("warning: %s is incomplete: it was recovered from a tracer that died, so its last hits may be missing",
			       source->path);
	}
	return status;
}

int traces_close(struct traces *traces, int status)
{
	if (!status) {
		check_names(traces);
		status = check_files(traces->reader);
	}
	record_filter_free(&traces->filter);
	tn_reader_close(traces->reader);
	return status;
}

/* As in `report --html a.tn b.tn`, where the page's name was forgotten. */
static bool holds_trace(const char *path)
{
	struct trace_reader *reader = NULL;
	struct error unused;
	struct stat status;
	int result;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return false;
	result = trace_reader_open(path, &reader, &unused);
	trace_reader_close(reader);
	return !result || result == -EPROTONOSUPPORT;
}

static struct pairing_totals pair_records(const struct traces *traces, const struct view *view)
{
	struct pairing *pairing = pairing_new(view->sink);
	struct progress progress = progress_start(traces->reader);

	for (const struct tn_record *record;
	     !view->request->out->failure && (record = tn_reader_next(traces->reader));) {
		pairing_take(pairing, record,
			     record_filter_choose(&traces->filter, record->record));
		progress_count(&progress);
	}
	progress_end(&progress);
	return pairing_finish(pairing, traces->filter.last_time);
}

static uint64_t count_overlaps(const struct tn_reader *reader)
{
	uint64_t count = 0;

	vector_for_each(source, &reader->sources) {
		const struct merge_source *other = reader->sources.items;

		while (other < source &&
		       !(sources_share_process(other, source) && other->first_time &&
			 other->first_time <= source->last_time && source->first_time &&
			 source->first_time <= other->last_time))
			other++;
		count += other < source;
	}
	return count;
}

static void note_totals(struct view_request *request, const struct pairing_totals *totals)
{
	uint64_t incomplete = 0;
	struct error unused;

	vector_for_each(source, &request->reader->sources)
		incomplete += trace_reader_check(source->reader, &unused) ||
			      trace_reader_facts(source->reader)->summary.recovered;
	view_note(request, incomplete, "incomplete files", "what is intact is shown");
	view_note(request, count_overlaps(request->reader),
		  "files that cover the same process and time as another",
		  "a hit that is in both counts twice");
	view_note(request, tn_reader_lost(request->reader), "lost records",
		  "no span is paired across one");
	view_note(request, tn_reader_overwritten(request->reader), "overwritten records",
		  "the trace holds what came after them");
	view_note(request, totals->gaps, "gaps", "hits in them are neither recorded nor counted");
	view_note(
		request, totals->cut, "cut spans",
		"their start or end is not in the trace, so they are kept out of times and averages");
	view_note(request, totals->stray_exits, "exits that closed no span",
		  "their entries are not in the trace");
	view_note(request, totals->overflows, "times that too many spans were open",
		  "all were cut, so look for entries that have no exit");
	view_note(request, totals->tags_outside, "tags outside any span",
		  "they are left out, and `tracenote format` shows them");
	view_note(request, totals->tags_over_limit, "tags past a span's limit",
		  "they are left out, and `tracenote format` shows them");
	if (!totals->whole && !totals->cut)
		vector_push(
			&request->notes,
			string_copy(
				"there are no spans; record both an entry and its exit, as `tracenote list` shows them"));
}

static int write_view(const struct traces *traces, view_function *make_view,
		      struct view_request *request, const char *path)
{
	struct pairing_totals totals;
	struct error error;
	struct view *view;
	int result;

	if (file_out_open(request->out, path, &error))
		return failure(&error);
	view = make_view(request);
	totals = pair_records(traces, view);
	note_totals(request, &totals);
	view->finish(view);
	result = file_out_close(request->out, &error);
	for (size_t i = 0; !result && i < request->notes.count; i++)
		notice("note: %s", request->notes.items[i]);
	string_vector_free(&request->notes);
	return result == -EPIPE ? EXIT_FAILURE : result ? failure(&error) : EXIT_SUCCESS;
}

int traces_show(struct traces *traces, struct operands paths, view_function *make_view,
		struct view_request *request, const char *path)
{
	struct file_out out;
	struct error error;
	int status;

	if (strcmp(path, "-") != 0 && holds_trace(path)) {
		error_describe(
			&error,
			"%s is a trace, and will not be overwritten; give the output a name of its own",
			path);
		return failure(&error);
	}
	status = traces_open(traces, paths);
	if (status)
		return status;
	request->out = &out;
	request->reader = traces->reader;
	status = write_view(traces, make_view, request, path);
	request->out = NULL;
	return traces_close(traces, status);
}
