/*
 * The file of a process's lane (include/tracenote/lane_wire.h). The process can write anything to
 * it or shrink it, so it is read with pread and never through a mapping.
 */
#pragma once

#include <tracenote/lane_wire.h>

#include "process/process.h"

struct lane_file {
	int fd;
	uint64_t base; /* where in the file it starts, which matters in a core dump */
	uint64_t inode;
	pid_t pid; /* or 0 */
};

typedef VECTOR(struct lane_file) lane_file_vector;

/* The header without its large members. */
#define LANE_HEADER_START_SIZE offsetof(struct lane_header, thread_counts)

/*
 * Opens each lane that the process has mapped, for writing too. Returns how many more mappings
 * look like a lane's but cannot be opened, or a negative errno.
 */
int lane_files_find(pid_t pid, lane_file_vector *files);
bool lane_file_read(const struct lane_file *file, uint64_t offset, void *bytes, size_t size);
bool lane_file_has_magic(const struct lane_file *file);
/* False if it is no lane, or if its modules are being changed. */
bool lane_file_read_header(const struct lane_file *file, struct lane_header *header);

/* These are helper calls, since the process can keep the file locked. */
int lane_file_write(const struct lane_file *file, uint64_t offset, const void *bytes, size_t size);
/* As fallocate. */
int lane_file_allocate(const struct lane_file *file, int mode, uint64_t offset, uint64_t size);

/* Sets a member of the header. */
#define lane_file_set(file, member, ...)                                                \
	lane_file_write(file, offsetof(struct lane_header, member),                     \
			&(typeof(((struct lane_header *)NULL)->member)){ __VA_ARGS__ }, \
			sizeof(((struct lane_header *)NULL)->member))
