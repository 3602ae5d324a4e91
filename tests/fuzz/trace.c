/* A trace file, and the same input as a chunk's entries. */
#include "chunk.h"
#include "spans/printer.h"
#include "trace/reader.h"

static void print_trace(const void *bytes, size_t size)
{
	static const enum print_style styles[] = { PRINT_LIVE, PRINT_FORMATTED, PRINT_JSON };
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
		for (size_t i = 0; i < ARRAY_SIZE(styles); i++) {
			printer.style = styles[i];
			printer_add(&printer, &record, &shown);
		}
		require_plain_text(&shown);
	}
	buffer_free(&shown);
	printer_free(&printer);
	trace_reader_close(reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	print_trace(data, size);
	read_as_chunk(data, size, print_trace);
	return 0;
}
