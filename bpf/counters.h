/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/* Counts each tracepoint's hits and losses, on each CPU. */
#pragma once

#include "thread.h"

/*
 * MAX_SLOTS for each CPU up to the last that is online at the start. The tracer maps it, which it
 * could not do with a per-CPU array.
 */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_SLOTS);
	__type(key, uint32_t);
	__type(value, struct hit_counters);
} counters SEC(".maps");

/* By the same index, for a CPU past those. Rows for all that might come online would be large. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct hit_counters);
} late_counters SEC(".maps");

static const struct hit_counters no_hits;

/* If there is no room, the hit is counted for the first CPU, so that the total stays right. */
static __noinline struct hit_counters *find_late_counters(uint32_t index)
{
	struct hit_counters *found = lookup_by_number(&late_counters, index);

	if (found)
		return found;
	state.has_late_counters[index / MAX_SLOTS % MAX_CPUS] = true;
	bpf_map_update_elem(&late_counters, &(uint32_t){ index }, &no_hits, BPF_NOEXIST);
	return lookup_by_number(&late_counters, index)
		       ?: lookup_by_number(&counters, index % MAX_SLOTS);
}

static __always_inline struct hit_counters *own_counters(uint32_t tracepoint)
{
	const uint32_t index = bpf_get_smp_processor_id() * MAX_SLOTS + tracepoint;
	struct hit_counters *found = lookup_by_number(&counters, index);

	return UNLIKELY(!found) ? find_late_counters(index) : found;
}

/* Returns whether the hit needs a record. */
static __always_inline bool count_hit(uint32_t tracepoint, uint32_t flags)
{
	struct hit_counters *found = own_counters(tracepoint);

	if (UNLIKELY(!found || !(flags & TO_ANY)))
		return false;
	if (!(flags & TO_ANY_RECORD)) {
		__sync_fetch_and_add(&found->counted, 1);
		return false;
	}
	__sync_fetch_and_add(&found->recorded, 1);
	return true;
}

static __noinline void count_loss(uint32_t tracepoint, uint32_t flags)
{
	struct hit_counters *found = own_counters(tracepoint);

	if (!found)
		return;
	if (flags & FLAG_SECOND_BANK)
		__sync_fetch_and_add(&found->lost[1], 1);
	else
		__sync_fetch_and_add(&found->lost[0], 1);
	__sync_fetch_and_add(&state.losses, 1);
}
