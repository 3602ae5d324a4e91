/* The traced threads that have sent a message and have not exited. */
#pragma once

#include "capture/events.h"
#include "os/clock.h"
#include "symbolize/stacks.h"

#define THREAD_CACHE_SIZE 64

struct live_thread {
	struct thread identity;
	void *data; /* for capture's owner to use */
	/* What has come so far of its next hit, which may take several messages. */
	struct buffer pieces;
	uint64_t return_address;
	struct stack_copy stack;
	bool has_vanished; /* it exited, and its exit message was lost */
	bool has_shifts;
	struct clock_shifts shifts; /* of its time namespace */
	uint32_t own_tid;           /* in its own pid namespace; 0 if that is not known */
	/* These are for lane/threads.c. */
	uint32_t lane_mark;
	uint32_t lane_sequence;
	uint64_t lane_seen_at;
	uint64_t named_at;
	UT_hash_handle hh;
};

/* Set `events`, and zero the rest. */
struct live_threads {
	const struct capture_events *events;
	struct live_thread *by_tid;
	bool have_times;     /* if false, times in hits still in the rings are dropped */
	bool may_miss_exits; /* it has had a thread that the BPF program does not know */
	struct live_thread *cache[THREAD_CACHE_SIZE]; /* by tid, to spare a hit the hash lookup */
};

/* NULL if there is none. */
struct live_thread *live_threads_find(const struct live_threads *threads, uint32_t tid);
struct live_thread *live_threads_get_uncached(struct live_threads *threads, uint32_t tid);

/* Adds the thread if it is new. */
static inline struct live_thread *live_threads_get(struct live_threads *threads, uint32_t pid,
						   uint32_t tid)
{
	struct live_thread **cached = &threads->cache[tid % THREAD_CACHE_SIZE];

	if (UNLIKELY(!*cached || (*cached)->identity.tid != tid))
		*cached = live_threads_get_uncached(threads, tid);
	/* Storing it every time would stall the wider load that compares identities. */
	if (UNLIKELY((*cached)->identity.pid != pid))
		(*cached)->identity.pid = pid;
	return *cached;
}

/* Calls thread_ended and frees the thread, if it is known. */
void live_threads_end(struct live_threads *threads, uint32_t tid);
/* Marks the threads that no longer exist. Drain their last records before ending them. */
void live_threads_mark_vanished(struct live_threads *threads);
void live_threads_end_vanished(struct live_threads *threads);
void live_threads_end_all(struct live_threads *threads);
