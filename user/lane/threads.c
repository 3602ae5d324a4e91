#include "lane/threads.h"

#include <fcntl.h>
#include <stdio.h>

#include "os/file.h"
#include "process/facts.h"

#define TID_TABLE_SIZE 4096
/* The process chooses the tids in its records, so it could make the tracer keep millions. */
#define MAX_THREADS 131072
#define NAME_LIFETIME (100 * MILLISECOND)

static void read_name(struct live_thread *thread)
{
	struct buffer name = { 0 };
	char path[64];

	if (!process_has_thread((pid_t)thread->identity.pid, (pid_t)thread->identity.tid))
		return;
	snprintf(path, sizeof(path), "/proc/%u/task/%u/comm", thread->identity.pid,
		 thread->identity.tid);
	if (file_read_at(AT_FDCWD, path, THREAD_NAME_SIZE, &name) == 0 && name.length) {
		memset(thread->identity.name, 0, THREAD_NAME_SIZE);
		memcpy(thread->identity.name, name.data, name.length - 1);
	}
	buffer_free(&name);
}

/* NULL if the tid is another process's. */
static struct live_thread *get_thread(const struct lane *lane, struct live_threads *threads,
				      uint32_t tid)
{
	struct live_thread *thread = live_threads_find(threads, tid);

	if (thread)
		return thread->identity.pid == (uint32_t)lane->pid ? thread : NULL;
	if (!tid || HASH_COUNT(threads->by_tid) >= MAX_THREADS)
		return NULL;
	thread = live_threads_get(threads, lane->pid, tid);
	thread->has_shifts = true;
	thread->shifts = lane->shifts;
	threads->may_miss_exits = true;
	if (lane->file.pid)
		read_name(thread);
	return thread;
}

void lane_threads_begin(struct lane *lane, struct live_threads *threads)
{
	if (process_has_own_pids(lane->pid))
		lane->tids = memory_zeroed(TID_TABLE_SIZE, sizeof(*lane->tids));
	/* It may be gone by the time that its records are read. */
	if (lane->is_polled)
		get_thread(lane, threads, lane->pid);
}

static bool is_numbered(const struct live_thread *thread, const struct lane *lane, uint32_t own_tid)
{
	return thread && thread->own_tid == own_tid && thread->identity.pid == (uint32_t)lane->pid;
}

static void number_all_threads(const struct lane *lane, struct live_threads *threads)
{
	pid_vector tids = { 0 };

	process_list_threads(lane->pid, &tids);
	vector_for_each(tid, &tids) {
		struct live_thread *thread = get_thread(lane, threads, *tid);

		if (thread && !thread->own_tid)
			thread->own_tid = process_own_tid(*tid);
	}
	vector_free(&tids);
}

/* For a tid of the process's own namespace. */
static struct live_thread *translate(struct lane *lane, struct live_threads *threads,
				     uint32_t own_tid, uint64_t now)
{
	uint32_t *known = &lane->tids[own_tid % TID_TABLE_SIZE];
	struct live_thread *thread = live_threads_find(threads, *known);

	if (is_numbered(thread, lane, own_tid))
		return thread;
	for (thread = threads->by_tid; thread; thread = thread->hh.next) {
		if (is_numbered(thread, lane, own_tid)) {
			*known = thread->identity.tid;
			return thread;
		}
	}
	if (lane->listed_at == now)
		return NULL;
	lane->listed_at = now;
	number_all_threads(lane, threads);
	return translate(lane, threads, own_tid, now);
}

/*
 * A thread's sequence has few bits, and a signal handler can disturb it. So it counts only once
 * records have been overwritten, and a hole in the thread's last ring counts too.
 */
static bool follows_hole(const struct lane_reader *reader, const struct live_thread *thread,
			 uint32_t sequence)
{
	const uint32_t last_ring = thread->lane_mark & ((1 << MARK_NUMBER_BITS) - 1);

	return reader->has_ever_skipped && thread->lane_seen_at &&
	       (thread->lane_sequence != sequence || last_ring >= reader->layout.ring_count ||
		reader->rings[last_ring].mark != thread->lane_mark);
}

struct live_thread *lane_threads_find(struct live_threads *threads, const struct ring_copy *ring,
				      uint64_t trailer, uint64_t now, bool *has_break)
{
	struct lane *lane = ring->lane;
	const uint32_t tid = trailer_get(trailer, TRAILER_TID, TRAILER_SEQUENCE);
	struct live_thread *thread =
		lane->tids ? translate(lane, threads, tid, now) : get_thread(lane, threads, tid);

	if (!thread)
		return NULL;
	*has_break |= follows_hole(&lane->reader, thread,
				   trailer_get(trailer, TRAILER_SEQUENCE, TRAILER_END));
	if (lane->is_polled && now > thread->named_at + NAME_LIFETIME) {
		thread->named_at = now;
		read_name(thread);
	}
	thread->lane_mark = ring->mark;
	thread->lane_seen_at = now;
	return live_threads_get(threads, lane->pid, thread->identity.tid);
}
