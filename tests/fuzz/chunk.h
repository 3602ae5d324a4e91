/*
 * Wraps an input as the entries of a trace's one chunk, so that checksums do not hide the decoder.
 */
#pragma once

#include <zstd.h>

#include "fuzz.h"
#include "trace/chunk.h"

#define MAX_WRAPPED_SIZE 32768

static inline void read_as_chunk(const uint8_t *data, size_t size,
				 void (*read_trace)(const void *bytes, size_t size))
{
	struct {
		struct file_header file;
		struct chunk_header chunk;
		uint8_t frame[ZSTD_COMPRESSBOUND(MAX_WRAPPED_SIZE)];
	} whole = { { TRACE_MAGIC, TRACE_MAJOR_VERSION }, { CHUNK_MAGIC, .raw_size = size } };

	if (size > MAX_WRAPPED_SIZE)
		return;
	whole.file.checksum = header_checksum(&whole.file);
	whole.chunk.stored_size = ZSTD_compress(whole.frame, sizeof(whole.frame), data, size, -5);
	whole.chunk.stored_checksum = crc32(0, whole.frame, whole.chunk.stored_size);
	whole.chunk.checksum = header_checksum(&whole.chunk);
	read_trace(&whole, offsetof(typeof(whole), frame) + whole.chunk.stored_size);
}
