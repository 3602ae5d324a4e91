/* Finds the pid and the tid of the current task, as the tracer's pid namespace numbers them. */
#pragma once

#include "query/bpf/assembler.h"

/* Offsets and sizes in the kernel's structs, for a tracer outside the first pid namespace. */
struct pid_layout {
	uint32_t namespace_inode; /* 0 in the first */
	uint32_t group_leader, thread_pid, level, numbers, upid_size, nr, ns, inode;
};

/* Leaves it zeroed in the first namespace. */
int pid_layout_find(struct pid_layout *layout);
/* Fills in SLOT_PID, and at least if `needs_tid` is set, SLOT_TID. */
void emit_pids(struct assembler *out, const struct pid_layout *layout, bool needs_tid);
/* r0 = the `size` bytes at register `base` + `offset` in the kernel's memory. */
void emit_read_kernel(struct assembler *out, int base, uint32_t offset, uint32_t size);
