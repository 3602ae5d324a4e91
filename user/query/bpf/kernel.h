/* What a query keeps in the kernel: its maps, its output ring, and the frames of its programs. */
#pragma once

#include "kernel/features.h"
#include "kernel/ring.h"
#include "query/bpf/globals.h"
#include "query/bpf/pids.h"
#include "query/bpf/unwind_tables.h"
#include "query/ir/probe_site.h"

#define OUTPUT_RING_SIZE (8 << 20)
/* A program takes the first that is free, as it may have interrupted or preempted others. */
#define CPU_FRAME_COUNT 8
#define FRAME_CLASSES 6 /* sizes of frame, each twice the last */

/*
 * An aggregation that only the tracer reads has a copy on each CPU, so that threads which update
 * the same key do not pass its cache line back and forth. This gives the number of copies, or else
 * 0.
 */
size_t map_cpu_copies(const struct script *script, const struct map *map);

/* A descriptor is 0 until it is made. */
struct query_kernel {
	struct script *script;
	struct features features;
	struct pid_layout pids;
	int64_t thread_pointer; /* its offset in a task_struct, if that is above 0 */
	int processes;          /* the map of those that are traced; borrowed; 0 for all */
	int exiting; /* likewise, of those that are ending; 0 without probes in the kernel */
	int globals_map;
	struct query_globals *globals;
	int ring_map;
	struct ring ring;
	int banks[QUERY_MAX_MAPS][2];
	int thread_frames[FRAME_CLASSES];
	int continuing; /* a flag for each thread: see query/bpf/guard.h */
	struct unwind_tables unwind_tables;
	int cpu_frames;
	int tracer_frame; /* for the programs that the tracer runs itself */
	struct btf *btf;
	int word_type, main_type, callback_type, frame_types[FRAME_CLASSES];
};

int query_kernel_open(struct query_kernel *kernel, struct script *script, struct error *error);
void query_kernel_close(struct query_kernel *kernel);
/* Brings the offsets of the clocks up to date. */
void query_kernel_read_clocks(const struct query_kernel *kernel);
/* Makes the maps whose types have become known. */
int query_kernel_add_maps(struct query_kernel *kernel, struct error *error);
/* Makes what a site's program needs. Returns emitter.frame_map, or a negative errno. */
int query_kernel_prepare(struct query_kernel *kernel, const struct probe_site *site);
