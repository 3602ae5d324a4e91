/* What a query keeps in the kernel: its maps, its output ring, and the frames of its programs. */
#pragma once

#include "kernel/features.h"
#include "kernel/ring.h"
#include "query/probes/plan.h"
#include "query/run/store.h"

#define OUTPUT_RING_SIZE (8 << 20)
#define CLOCK_COUNT 8 /* ids up to CLOCK_BOOTTIME */
#define SMALLEST_FRAME 256
#define FRAME_CLASSES 6 /* each twice the last */

/*
 * A map that is emptied while probes fire has two banks, and the tracer turns the probes to the
 * other one before it reads the first. An update adds 2 to `state`, whose low bit is the bank, and
 * adds 2 to that bank's `finished` afterwards, so the tracer can tell when the last one is over.
 */
struct map_state {
	uint64_t state;
	uint64_t finished[2];
	uint64_t refusals;
	uint64_t unused[4]; /* fills a cache line */
};

/*
 * A small sum that only the tracer reads has a copy on each CPU, so that threads which update the
 * same key do not pass its cache line back and forth.
 */
static inline bool map_is_per_cpu(const struct map *map)
{
	return map->aggregation != FUNCTION_NONE && !map_raises(map) && !map->readers &&
	       map_value_size(map) <= 2 * WORD;
}

/* Mapped by the tracer. */
struct query_globals {
	uint64_t is_stopped;
	uint64_t status; /* given to exit(); not a message, as a full ring would lose that */
	uint64_t start_time;
	int64_t clock_offsets[1 + CLOCK_COUNT]; /* by INPUT_CLOCK */
	uint64_t faults[FAULT_COUNT];
	struct map_state maps[QUERY_MAX_MAPS];
	uint64_t zeros[LHIST_MAX_STEPS + 2]; /* a new entry's value */
};

/* Where to find a task's number in a pid namespace other than the first. */
struct pid_layout {
	uint32_t namespace_inode; /* 0 in the first */
	uint32_t group_leader, thread_pid, level, numbers, upid_size, nr, ns, inode;
};

/* A descriptor is 0 until it is made. */
struct query_kernel {
	struct store store;
	struct script *script;
	struct features features;
	struct pid_layout pids;
	int64_t thread_pointer; /* its offset in a task, once that is above 0 */
	int processes;          /* borrowed; 0 if every process counts */
	int globals_map;
	struct query_globals *globals;
	int ring_map;
	struct ring ring;
	int banks[QUERY_MAX_MAPS][2];
	int updaters[QUERY_MAX_MAPS];
	int thread_frames[FRAME_CLASSES];
	int cpu_frame;
	int thread_end_frame; /* by CPU too, and apart, as a profile can interrupt it */
	int own_frame;
	struct btf *btf;
	int word_type, main_type, callback_type, frame_types[FRAME_CLASSES];
};

int query_kernel_open(struct query_kernel *kernel, struct script *script, struct error *error);
void query_kernel_close(struct query_kernel *kernel);
/* Brings the offsets of the clocks up to date. */
void query_kernel_read_clocks(const struct query_kernel *kernel);
/* Makes the maps whose types have become known. */
int query_kernel_add_maps(struct query_kernel *kernel, struct error *error);
/*
 * Loads the program for sites that share a routine, and gives its descriptor. Site i has the cookie
 * `first_cookie` + i. Gives -E2BIG if fewer sites at a time might do. A site of kind PROBE_BEGIN
 * stands for a program that the tracer runs by itself, on `own_frame`.
 */
int query_kernel_load(struct query_kernel *kernel, struct probe_site *const *sites, size_t count,
		      uint32_t first_cookie, struct error *error);

extern const struct store kernel_store;
