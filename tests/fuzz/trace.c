/*
 * A trace file. The input is also wrapped as a chunk's entries, so that checksums do not hide the
 * decoder.
 */
#include <zstd.h>

#include "fuzz.h"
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
	return 0;
}
