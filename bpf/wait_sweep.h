/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/* Asks the tracer to read the stacks of long waits that began with no copy. See waits.h. */
#pragma once

#include "watching.h"

#define MAX_SWEPT_STACKS 64
#define SWEPT 1 /* as `copied`: the tracer has been asked to read the stack */

/* Not on the stack, where the verifier would follow the count round by round. */
uint64_t swept_stacks;

/* A thread whose wait is still too short goes back in the queue. */
__noinline int ask_for_stack(uint32_t key)
{
	struct watched_thread *watched = find_by_key(key);
	struct stack_request request;

	if (!watched)
		return 0;
	__sync_lock_test_and_set(&watched->is_queued, false);
	request = (struct stack_request){
		watched->task, watched->registers, READ_ONCE(watched->change),
		watched->pid,  watched->tid,       STACK_FOR_EVENT
	};
	if (!state_is_blocked(change_state(request.id)) || watched->copied || !is_recorded(watched))
		return 0;
	if (change_time(request.id) + watching.threshold <= bpf_ktime_get_ns() &&
	    swept_stacks++ < MAX_SWEPT_STACKS && send_registers(&request, MESSAGE_STACK_WANTED))
		watched->copied = SWEPT;
	else
		queue_for_sweep(watched, key);
	return 0;
}

static long sweep_next(uint32_t round, void *unused)
{
	uint32_t key;

	return bpf_map_pop_elem(&uncopied, &key) ? 1 : ask_for_stack(key) != 0;
}

/* Run by the tracer. Returns whether it has asked for any stack. */
SEC("raw_tp")
int sweep_waits(const void *context)
{
	swept_stacks = 0;
	bpf_loop(__sync_lock_test_and_set(&watching.queued, 0), sweep_next, NULL, 0);
	return swept_stacks != 0;
}
