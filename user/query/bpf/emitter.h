/* The state of emitting one BPF program, for sites that share a routine. */
#pragma once

#include "query/bpf/assembler.h"
#include "query/bpf/kernel.h"

/* Fill in the fields up to `frame_map`, and zero the rest. */
struct emitter {
	struct assembler *out;
	const struct query_kernel *kernel;
	struct probe_site *const *sites;
	size_t site_count;
	uint32_t first_cookie; /* site i has this plus i */
	int frame_map;         /* 0 if the frame is on the stack */

	uint32_t done;  /* the label at which the program returns */
	bool may_sleep; /* at the code that is being emitted */
	/* While an argument is fetched: the slot in which a failure sets `argument_bit`, or 0. */
	uint32_t unreadable_slot;
	uint64_t argument_bit;
	VECTOR(struct jump) loops; /* the IR index of each, and the label of its callback */
	VECTOR(struct bpf_func_info) functions;
};
