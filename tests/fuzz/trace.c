/*
 * A trace file. The input is also wrapped as a chunk's entries, so that checksums do not hide the
 * decoder.
 */
#include <zstd.h>

#include "export/export.h"
#include "fuzz.h"
#include "report/report.h"
#include "trace/chunk.h"
#include "trace/printer.h"
#include "trace/reader.h"

static void print_trace(const void *bytes, size_t size)
{
	struct trace_reader *reader;
	struct printer printer = { .indent = true };
	struct buffer shown = { 0 };
	struct record record;
	struct error error;

	if (trace_reader_open(file_descriptor_path(file_holding(bytes, size)).text, &reader,
			      &error))
		return;
	while (trace_reader_next(reader, &record)) {
		shown.length = 0;
		for (printer.style = PRINT_LIVE; printer.style <= PRINT_JSON; printer.style++)
			printer_add(&printer, &record, &shown);
		require_plain_text(&shown);
	}
	buffer_free(&shown);
	printer_free(&printer);
	trace_reader_close(reader);
}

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
	struct {
		struct file_header file;
		struct chunk_header chunk;
		uint8_t frame[ZSTD_COMPRESSBOUND(32768)];
	} whole = { { TRACE_MAGIC, TRACE_MAJOR_VERSION }, { CHUNK_MAGIC, .raw_size = size } };

	print_trace(data, size);
	if (size > 32768)
		return 0;
	whole.file.checksum = header_checksum(&whole.file);
	whole.chunk.stored_size = ZSTD_compress(whole.frame, sizeof(whole.frame), data, size, -5);
	whole.chunk.stored_checksum = crc32(0, whole.frame, whole.chunk.stored_size);
	whole.chunk.checksum = header_checksum(&whole.chunk);
	print_trace(&whole, offsetof(typeof(whole), frame) + whole.chunk.stored_size);
	view_trace(&whole, offsetof(typeof(whole), frame) + whole.chunk.stored_size);
	return 0;
}
