/*
 * Makes uprobe links. The kernel raises their semaphores, and lowers them when the link is closed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* BPF_TRACE_UPROBE_MULTI, which is newer than the oldest headers that we build with. */
#define ATTACH_TYPE_UPROBE_MULTI 48

struct probe_point {
	uint64_t offset;
	uint64_t semaphore_offset;
	uint32_t cookie;
};

struct link_target {
	int program;
	int file;
	pid_t pid; /* 0 for every process */
	bool on_return;
};

struct link_options {
	struct link_target target;
	bool is_multi; /* else it is a perf link, for one point */
	const struct probe_point *points;
	size_t count;
	uint32_t generation;      /* the program's cookie is the point's, with this above it */
	uint32_t perf_event_type; /* from struct features */
};

/*
 * Returns the link. The kernel locks the memory of each process that maps the file, and may wait
 * long for that, so the helper makes the call.
 */
int link_open(const struct link_options *options);
/* The system call alone, in this process, for finding out what the kernel can do. */
int link_open_multi(const struct link_target *target, const struct probe_point *points,
		    size_t count, uint32_t generation);
