/* Loads the capture program (bpf/capture.bpf.c), and maps the memory that it shares with us. */
#pragma once

#include "follow/lifecycle.h"

/* Without BPF it has only the counts of CPUs, `ring_size` and `state`. */
struct capture_program {
	struct capture_bpf *skeleton;
	unsigned int cpu_count;    /* online or not */
	unsigned int counter_rows; /* one more than the last CPU that is online at the start */
	size_t ring_size;          /* for each CPU */
	struct capture_state *state;
	struct tracepoint_config *tracepoints; /* by tracepoint slot */
	struct site_config *sites;             /* by site slot */
	struct hit_counters *counters;         /* MAX_SLOTS in each row */
	/* Descriptors, which the skeleton owns. */
	int on_hit;
	int rings_map; /* an array of rings by CPU, empty at first */
	int notices_ring;
	size_t notices_size;
};

/* Set the two counts and `ring_size` first. Unload it even after a failure. */
int capture_program_load(struct capture_program *program, const struct features *features,
			 const struct lifecycle *lifecycle);
void capture_program_unload(struct capture_program *program);
/* Loads the programs for waits and samples, with a ring of their own, and attaches none. */
int capture_program_load_copy(const struct capture_program *program, size_t ring_size,
			      struct capture_bpf **copy);

/* See struct thread_control. The thread reads it once the lifecycle's epoch has advanced. */
int capture_program_change_thread(const struct capture_program *program, pid_t tid,
				  int32_t adjustment, bool resets);
/* Fires slow triggers for the spans that are still open past their limit. */
void capture_program_sweep_spans(const struct capture_program *program);

/* What a slot has counted on a CPU so far. */
struct hit_counters capture_program_read_counters(const struct capture_program *program,
						  uint32_t slot, unsigned int cpu);
/* For a slot that no probe uses. */
void capture_program_zero_counters(const struct capture_program *program, uint32_t slot,
				   unsigned int cpu);
/* Says where the stack at `place` ends, or with 0 that this is not known. */
void capture_program_set_stack_end(const struct capture_program *program, struct stack_place place,
				   uint64_t end);
