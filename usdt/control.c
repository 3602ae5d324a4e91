/* The library's control probes, and the calls that need no answer: suspend and resume. */
#include "control.h"

#include <errno.h>
#include <stdbool.h>
#include <time.h>
#include <tracenote/runtime.h>

#include "lane/admit.h"

#define MICROS_PER_SECOND 1000000
#define NANOS_PER_MICRO 1000

/* A tracer that attaches later finds this through the note below. */
__attribute__((used)) struct tn_runtime_state tn_i_runtime_state;

__asm__(TN_I_OWN_NOTE(TN_I_NOTE_RUNTIME, ".8byte tn_i_runtime_state\n"));

int tracer_state(void)
{
	if (TN_ENABLED(tracenote, control))
		return 0;
	if (!TN_ENABLED(tracenote, refused))
		return -ENOTCONN;
	/* A tracer can raise that semaphore only by attaching to a site, so there must be one. */
	TN_EVENT(tracenote, refused, "");
	return -EPERM;
}

void tracer_call(enum runtime_call call, uint64_t first, uint64_t second, uint64_t third)
{
	/*
	 * A tracer attaches and then reads the state. With the fence, it sees the caller's store or
	 * this call.
	 */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	TN_EVENT(tracenote, control, "%lu %lu %lu %lu", (uint64_t)call, first, second, third);
}

static int set_suspended(bool suspended)
{
	if (tracer_state() == -EPERM)
		return -EPERM;
	__atomic_store_n(&tn_i_runtime_state.suspended, suspended, __ATOMIC_RELAXED);
	admit_note_call(suspended);
	tracer_call(CALL_SUSPEND, suspended, 0, 0);
	return 0;
}

int tn_suspend(void)
{
	return set_suspended(true);
}

int tn_resume(void)
{
	return set_suspended(false);
}

static int change_count(int32_t change)
{
	/* It is the same for every thread, so the BPF program can read any thread's count. */
	const int64_t offset =
		(char *)&lane_thread.suspend_count - (char *)__builtin_thread_pointer();
	int32_t count;

	if (tracer_state() == -EPERM)
		return -EPERM;
	if (__builtin_add_overflow(lane_thread.suspend_count, change, &count))
		return -EOVERFLOW;
	admit_set_count(count);
	if (!__atomic_load_n(&tn_i_runtime_state.count_offset, __ATOMIC_RELAXED))
		__atomic_store_n(&tn_i_runtime_state.count_offset, offset, __ATOMIC_RELAXED);
	tracer_call(CALL_COUNT_CHANGED, offset, 0, 0);
	return 0;
}

int tn_suspend_this(void)
{
	return change_count(-1);
}

int tn_resume_this(void)
{
	return change_count(1);
}

uint64_t tn_micros(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * MICROS_PER_SECOND + (uint64_t)now.tv_nsec / NANOS_PER_MICRO;
}
