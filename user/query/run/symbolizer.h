/* Names the addresses of processes, even after they have ended. Zeroed, it knows none. */
#pragma once

#include <sys/types.h>

#include "util/buffer.h"

#define SYMBOLIZER_LIMIT (32 << 20)

struct symbolizer {
	size_t limit; /* on `size`; 0 for SYMBOLIZER_LIMIT */
	size_t size;  /* of what is kept of processes and their mappings */
	struct symbolized_process *processes;
	struct address_space *spaces;
	struct symbolized_file *files;
};

struct symbolized {
	const char *name; /* NULL if there is no telling */
	uint64_t offset;
	const char *path;
};

/* Notes what the process has mapped now. One that is gone keeps what was noted before. */
void symbolizer_observe(struct symbolizer *symbolizer, pid_t pid);
struct symbolized symbolizer_find(struct symbolizer *symbolizer, pid_t pid, uint64_t address);
void symbolizer_free(struct symbolizer *symbolizer);
