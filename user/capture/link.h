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
	const char *path;
	pid_t pid; /* 0 for every process */
	bool on_return;
};

/* The program's cookie is the point's, with `generation` above it. These return the link. */
int link_open_multi(const struct link_target *target, const struct probe_point *points,
		    size_t count, uint32_t generation);
int link_open_perf(const struct link_target *target, const struct probe_point *point,
		   uint32_t generation);
/* Each close waits for the kernel for about 100 ms, so they are done side by side. */
void links_close(const int *links, size_t count);
