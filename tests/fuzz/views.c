/* Pairing, and every report and export, on a chunk's entries. */
#include "chunk.h"
#include "export/export.h"
#include "report/report.h"

/* One view for each input, chosen by its size, as some take a while to set up. */
static void view_trace(const void *bytes, size_t size)
{
	static view_function *const views[] = { report_tree,   report_hot_spots, report_slowest,
						export_folded, export_chrome,    export_otlp,
						report_html,   export_perfetto,  export_pprof };
	const size_t text_views = 6, chosen = size % ARRAY_SIZE(views),
		     mode = size / ARRAY_SIZE(views);
	/* Nothing is written after a failure, so what is left pending can be checked. */
	struct file_out out = { .failure = -EBADF };
	struct view_request request = { &out, .level = mode % 3, .measure = mode / 3 % 2,
					.as_json = mode / 6 % 2, .slowest = 3 };
	struct tn_reader *reader;
	struct pairing *pairing;
	struct view *view;

	if (tn_reader_open(file_descriptor_path(file_holding(bytes, size)).text, &reader))
		return;
	request.reader = reader;
	view = views[chosen](&request);
	pairing = pairing_new(view->sink);
	for (const struct tn_record *record; (record = tn_reader_next(reader));) {
		tn_record_parameters(record, &(size_t){ 0 });
		pairing_take(pairing, record, CHOSEN);
	}
	pairing_finish(pairing, UINT64_MAX);
	view->finish(view);
	if (chosen < text_views)
		require_plain_text(&out.pending);
	buffer_free(&out.pending);
	string_vector_free(&request.notes);
	tn_reader_close(reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_as_chunk(data, size, view_trace);
	return 0;
}
