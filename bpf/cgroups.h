/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/*
 * For --cgroup and --unit: tells which processes are in the cgroup, and finds it again after a
 * restart.
 */
#pragma once

#include "processes.h"

#define MAX_CGROUP_DEPTH 32 /* below the one that is watched */

const volatile bool watches_cgroup;

static __always_inline const struct cgroup *parent_of(const struct cgroup *cgroup)
{
	return (const struct cgroup *)BPF_CORE_READ(cgroup, self.parent);
}

/* The task is passed as a number, so that the verifier checks this only once. */
__noinline int is_in_cgroup(uint64_t task)
{
	const struct cgroup *cgroup =
		BPF_CORE_READ((const struct task_struct *)task, cgroups, dfl_cgrp);
	const struct shared_state *state = shared_state();

	for (int i = 0; watches_cgroup && state && cgroup && i <= MAX_CGROUP_DEPTH; i++) {
		if (BPF_CORE_READ(cgroup, kn, id) == state->cgroup)
			return true;
		cgroup = parent_of(cgroup);
	}
	return false;
}

/* This runs before any process can be in it. The hierarchy of cgroup v2 is number 0. */
SEC("raw_tp/cgroup_mkdir")
int on_new_cgroup(const struct bpf_raw_tracepoint_args *context)
{
	const struct cgroup *made = (const struct cgroup *)context->args[0],
			    *parent = parent_of(made);
	struct shared_state *state = shared_state();
	uint64_t name[CGROUP_NAME_WORDS] = { 0 }, differences = 0;

	if (!state || BPF_CORE_READ(parent, kn, id) != state->cgroup_parent ||
	    BPF_CORE_READ(made, root, hierarchy_id))
		return 0;
	bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(made, kn, name));
	for (int i = 0; i < CGROUP_NAME_WORDS; i++)
		differences |= name[i] ^ state->cgroup_name[i];
	if (!differences)
		state->cgroup = BPF_CORE_READ(made, kn, id);
	return 0;
}
