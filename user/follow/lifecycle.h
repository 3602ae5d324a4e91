/*
 * The set of traced processes that the kernel keeps for us, and its reports (bpf/lifecycle.bpf.c).
 */
#pragma once

#include <tracenote/wire.h>

#include "kernel/features.h"
#include "kernel/ring.h"
#include "process/holder.h"
#include "process/process.h"

#define FIRST_PID_NAMESPACE 0xeffffffcU /* its inode number */

struct lifecycle {
	struct lifecycle_bpf *skeleton;
	struct shared_state *shared;
	struct ring changes;
	struct ring mappings;
	struct ring spinners; /* read by the holder */
	bool sees_mappings;
	/*
	 * For other programs to share: struct process_state by pid, and the one struct
	 * shared_state.
	 */
	int processes_map;
	int shared_map;
	int held_map;
	int hold_program;
};

/* What is not needed is not loaded, as each program and each map's room take time. */
struct lifecycle_needs {
	bool has_many; /* processes */
	bool holds;
};

int lifecycle_open(struct lifecycle *lifecycle, const struct features *features,
		   struct lifecycle_needs needs, struct error *error);
void lifecycle_close(struct lifecycle *lifecycle);

int lifecycle_add(const struct lifecycle *lifecycle, pid_t pid);
void lifecycle_remove(const struct lifecycle *lifecycle, pid_t pid);
void lifecycle_list(const struct lifecycle *lifecycle, pid_vector *pids);
bool lifecycle_get(const struct lifecycle *lifecycle, pid_t pid, struct process_state *state);
bool lifecycle_next_change(struct lifecycle *lifecycle, struct process_change *change);
bool lifecycle_next_mapping(struct lifecycle *lifecycle, struct mapping_notice *notice);
/* Has every thread look again at what it keeps a copy of. */
void lifecycle_advance_epoch(const struct lifecycle *lifecycle);
/* Passes on what libtracenote remembered, unless the process has changed it since. */
void lifecycle_connect_runtime(const struct lifecycle *lifecycle, pid_t pid,
			       const struct process_state *remembered);
/* The kernel's side of holds. */
struct hold_requests lifecycle_hold_requests(struct lifecycle *lifecycle);

/* Maps all of an array that was made with BPF_F_MMAPABLE. NULL on failure. */
struct bpf_map;
void *array_map(const struct bpf_map *map);
void array_unmap(const struct bpf_map *map, void *memory);
