/*
 * Wraps an input as the entries of a trace's one chunk, so that checksums do not hide the decoder.
 */
#pragma once

#include "fuzz.h"
#include "trace/chunk.h"

#define MAX_WRAPPED_SIZE 32768
/* A zstd frame with a window of 128 KiB. Its one block is not compressed, which would be slow. */
#define FRAME_START "\x28\xb5\x2f\xfd\x00\x38"
#define BLOCK_HEADER_SIZE 3

static inline void read_as_chunk(const uint8_t *data, size_t size,
				 void (*read_trace)(const void *bytes, size_t size))
{
	const uint32_t last_raw_block = size << 3 | 1;
	static struct {
		struct file_header file;
		struct chunk_header chunk;
		uint8_t frame[sizeof(FRAME_START) + BLOCK_HEADER_SIZE + MAX_WRAPPED_SIZE];
	} whole = { { TRACE_MAGIC, TRACE_MAJOR_VERSION }, { CHUNK_MAGIC }, FRAME_START };
	uint8_t *const block = whole.frame + sizeof(FRAME_START) - 1;

	if (size > MAX_WRAPPED_SIZE)
		return;
	whole.file.checksum = header_checksum(&whole.file);
	memcpy(mempcpy(block, &last_raw_block, BLOCK_HEADER_SIZE), data, size);
	whole.chunk.raw_size = size;
	whole.chunk.stored_size = block + BLOCK_HEADER_SIZE + size - whole.frame;
	whole.chunk.stored_checksum = crc32(0, whole.frame, whole.chunk.stored_size);
	whole.chunk.checksum = header_checksum(&whole.chunk);
	read_trace(&whole, offsetof(typeof(whole), frame) + whole.chunk.stored_size);
}
