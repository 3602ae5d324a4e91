/* The probes through which the library reaches a tracer, and suspension, which needs no answer. */
#include <errno.h>
#include <string.h>
#include <time.h>

#include "internal.h"

/* A tracer that attaches later finds this through the note below. */
__attribute__((used)) struct tn_runtime_state tn_i_runtime_state;

__asm__(TN_I_OWN_NOTE(TN_I_NOTE_RUNTIME, ".8byte tn_i_runtime_state\n"));

/* At a fixed offset from the thread pointer, so that the BPF program can read any thread's. */
static __thread int32_t suspend_count __attribute__((tls_model("initial-exec")));

int tracer_state(void)
{
	if (TN_ENABLED(tracenote, control))
		return 0;
	if (!TN_ENABLED(tracenote, refused))
		return -ENOTCONN;
	/* A tracer needs a site here to raise that semaphore through. */
	TN_EVENT(tracenote, refused, "");
	return -EPERM;
}

void tracer_call(enum runtime_call call, uint64_t first, uint64_t second, uint64_t third)
{
	/*
	 * A tracer attaches and then reads the state, so it sees either what we stored or this
	 * call.
	 */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	TN_EVENT(tracenote, control, "%lu %lu %lu %lu", (uint64_t)call, first, second, third);
}

int tn_set(const char *options)
{
	const size_t length = options ? strnlen(options, REQUEST_MAX_TEXT + 1) : 0;

	if (!options)
		return -EINVAL;
	return length > REQUEST_MAX_TEXT ? -E2BIG : request_make(REQUEST_SET, options, length);
}

int tn_snap(void)
{
	return request_make(REQUEST_SNAP, "", 0);
}

static int set_suspended(bool suspended)
{
	if (tracer_state() == -EPERM)
		return -EPERM;
	__atomic_store_n(&tn_i_runtime_state.suspended, suspended, __ATOMIC_RELAXED);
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
	const int64_t offset = (char *)&suspend_count - (char *)__builtin_thread_pointer();
	int32_t count;

	if (tracer_state() == -EPERM)
		return -EPERM;
	if (__builtin_add_overflow(suspend_count, change, &count))
		return -EOVERFLOW;
	*(volatile int32_t *)&suspend_count = count;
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
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}
