#include "capture/threads.h"

#include "process/process.h"

struct live_thread *live_threads_find(const struct live_threads *threads, uint32_t tid)
{
	struct live_thread *thread;

	HASH_FIND(hh, threads->by_tid, &tid, sizeof(tid), thread);
	return thread;
}

struct live_thread *live_threads_get_uncached(struct live_threads *threads, uint32_t tid)
{
	struct live_thread *thread = live_threads_find(threads, tid);

	if (!thread) {
		thread = memory_zeroed(1, sizeof(*thread));
		thread->identity.tid = tid;
		HASH_ADD(hh, threads->by_tid, identity.tid, sizeof(tid), thread);
	}
	return thread;
}

void live_threads_end(struct live_threads *threads, uint32_t tid)
{
	struct live_thread *thread = live_threads_find(threads, tid);

	if (!thread)
		return;
	threads->events->thread_ended(threads->events->context, thread);
	threads->cache[tid % THREAD_CACHE_SIZE] = NULL;
	HASH_DEL(threads->by_tid, thread);
	buffer_free(&thread->pieces);
	buffer_free(&thread->stack.bytes);
	free(thread);
}

void live_threads_mark_vanished(struct live_threads *threads)
{
	for (struct live_thread *thread = threads->by_tid; thread; thread = thread->hh.next)
		thread->has_vanished = !process_has_thread((pid_t)thread->identity.pid,
							   (pid_t)thread->identity.tid);
}

void live_threads_end_vanished(struct live_threads *threads)
{
	struct live_thread *thread, *next;

	HASH_ITER(hh, threads->by_tid, thread, next) {
		if (thread->has_vanished)
			live_threads_end(threads, thread->identity.tid);
	}
}

void live_threads_end_all(struct live_threads *threads)
{
	while (threads->by_tid)
		live_threads_end(threads, threads->by_tid->identity.tid);
}
