/* What the libFuzzer targets share. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/file.h"
#include "util/memory.h"
#include "util/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The same descriptor each time, now holding these bytes. */
static inline int file_holding(const void *data, size_t size)
{
	static int fd = -1;

	if (fd < 0)
		fd = memfd_create("input", 0);
	if (ftruncate(fd, 0) || pwrite(fd, data, size, 0) != (ssize_t)size)
		abort();
	return fd;
}

/* What is shown to a user is valid UTF-8, with no control character but the newline. */
static inline void require_plain_text(const struct buffer *shown)
{
	uint32_t code_point;

	for (size_t i = 0, size; i < shown->length; i += size) {
		size = utf8_decode(shown->data + i, shown->length - i, &code_point);
		if (!size || (code_point != '\n' && text_is_control(code_point)))
			abort();
	}
}

static inline void require_plain_error(const struct error *error)
{
	struct buffer shown = { 0 };

	error_render(error, &shown);
	require_plain_text(&shown);
	buffer_free(&shown);
}
