/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/*
 * Times the spans that are keyed by id, for slow{}. They are matched as in user/spans/requests.h.
 */
#pragma once

#include "arguments.h"
#include "triggers.h"

struct request_key {
	uint64_t id;
	uint32_t pid;
	uint32_t span;
};

struct timed_request {
	struct span_frame frame;
	uint64_t epoch;
	uint64_t tid; /* of its entry */
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_OPEN_REQUESTS);
	__type(key, struct request_key);
	__type(value, struct timed_request);
} requests SEC(".maps");

/* After the arguments are read. A narrow operand's register has other bits, so they are cleared. */
__noinline int take_span_id(struct thread_state *thread, const struct site_config *site)
{
	uint64_t last = site ? (uint64_t)site->argument_count - 1 : 0;

	KEEP_CHECKS(last);
	if (!thread || !site || last >= WIRE_MAX_ARGUMENTS)
		return 0;
	thread->span_id =
		thread->body.words[last] & UINT64_MAX >> (64 - 8 * site->fetches[last].size);
	return 0;
}

static __always_inline struct request_key key_of(const struct thread_state *thread,
						 const struct tracepoint_config *tracepoint)
{
	return (struct request_key){ thread->span_id, thread->message.pid, tracepoint->spans[0] };
}

/* Apart from its caller, as a frame that held the key too would be shared between threads. */
static __noinline long store_request(const struct request_key *key, const struct message *hit,
				     uint32_t triggers)
{
	const uint64_t now = bpf_ktime_get_ns();
	/* The start's low half serves as a serial number. */
	const struct timed_request request = {
		{ now << 32 | triggers, now, .span_id = key->id, .site = hit->site },
		state.span_epoch,
		hit->tid,
	};

	return bpf_map_update_elem(&requests, key, &request, BPF_ANY);
}

/* It replaces any open span with the same key. */
__noinline int open_request(struct thread_state *thread, const struct tracepoint_config *entry)
{
	struct request_key key;

	if (!thread || !entry || !entry->slow_triggers)
		return 0;
	key = key_of(thread, entry);
	if (!state.has_timed_requests)
		state.has_timed_requests = true;
	if (store_request(&key, &thread->message, entry->slow_triggers))
		__sync_fetch_and_add(&state.untimed_requests, 1);
	return 0;
}

/* Stacktrace triggers count it `before` its exit is recorded, and the others after. */
__noinline int close_request(struct thread_state *thread, const struct tracepoint_config *exit,
			     bool before)
{
	struct timed_request *request;
	struct request_key key;

	if (!thread || !exit)
		return 0;
	key = key_of(thread, exit);
	request = bpf_map_lookup_elem(&requests, &key);
	if (!request || request->epoch != state.span_epoch)
		return 0;
	if (before)
		return count_for_stacks(thread, &request->frame);
	close_frame(thread, &request->frame);
	bpf_map_delete_elem(&requests, &key);
	return 0;
}

/* One that no trigger is waiting for is deleted, so that entries with no exits leave room. */
static long check_request(void *map, const struct request_key *key, struct timed_request *request,
			  void *context)
{
	const bool is_stale = request->epoch != state.span_epoch || !is_traced(key->pid);

	if (!is_stale)
		check_frame(&request->frame, thread_key(key->pid, request->tid));
	if (is_stale || !(uint32_t)READ_ONCE(request->frame.pending))
		bpf_map_delete_elem(&requests, key);
	return 0;
}

static long forget_request(void *map, const struct request_key *key, struct timed_request *request,
			   const uint32_t *pid)
{
	if (key->pid == *pid)
		bpf_map_delete_elem(&requests, key);
	return 0;
}

/* For a process that has called exec. */
static __always_inline void forget_requests(uint32_t pid)
{
	if (state.has_timed_requests && is_traced(pid))
		bpf_for_each_map_elem(&requests, forget_request, &pid, 0);
}

/* Run by the tracer at each tick, to find spans that hang. */
SEC("raw_tp")
int sweep_spans(const void *context)
{
	bpf_for_each_map_elem(&span_stacks, check_stack, NULL, 0);
	if (state.has_timed_requests)
		bpf_for_each_map_elem(&requests, check_request, NULL, 0);
	return 0;
}
