#include "admit.h"

#include <pthread.h>

/* The kernel's id for a thread's CPU clock has its tid, inverted, above this many bits. */
#define CLOCK_TYPE_BITS 3

/* gettid would be a system call. */
static uint32_t read_tid(void)
{
	clockid_t clock = 0;

	pthread_getcpuclockid(pthread_self(), &clock);
	return ~(clock >> CLOCK_TYPE_BITS);
}

static bool needs_lane_semaphores(const struct lane_header *header)
{
	const union lane_gate gate = header ? lane_read_gate(header) : (union lane_gate){ 0 };

	return lane_is_on(gate) && !(gate.mode & LANE_HAS_KERNEL);
}

/* Whoever set it has gone. But another tracer may be setting it just now. */
static void switch_off(const struct lane_header *header, const struct lane_site *site)
{
	struct lane_semaphore *semaphore = lane_follow(&site->semaphore);

	if (semaphore->lane && __atomic_exchange_n(&semaphore->lane, 0, __ATOMIC_SEQ_CST) &&
	    needs_lane_semaphores(header))
		semaphore->lane = 1;
}

static int64_t count_of_thread(const struct lane_header *header, union lane_gate gate)
{
	const uint32_t tid = trailer_get(lane_thread.stamp, TRAILER_TID, TRAILER_SEQUENCE);
	int64_t count = gate.mode & LANE_IGNORES_PROGRAM ? 0 : lane_thread.suspend_count;

	if (!(gate.mode & LANE_COUNTS_THREADS))
		return count;
	for (size_t i = 0; i < LANE_MAX_THREAD_COUNTS; i++)
		count += header->thread_counts[i].tid == tid ? header->thread_counts[i].adjustment
							     : 0;
	return count + header->initial_count;
}

/* Of the operator's suspension and the program's the later holds, which only the kernel knows. */
static enum verdict check_suspension(const struct lane_header *header, union lane_gate gate)
{
	const bool heeds_program = lane_process.was_called && !(gate.mode & LANE_IGNORES_PROGRAM);

	/* The gate may return to its old value, and a break is written only while it is shut. */
	lane_thread.gate = 0;
	if (heeds_program && lane_thread.suspensions != lane_process.suspensions) {
		lane_thread.suspensions = lane_process.suspensions;
		lane_thread.has_break = true;
	}
	if (!(gate.mode & LANE_SUSPENDED) && !(heeds_program && (gate.calls & 1)) &&
	    count_of_thread(header, gate) >= 0)
		return VERDICT_RECORD;
	lane_thread.has_break = true;
	return heeds_program && (gate.mode & LANE_HAS_KERNEL) ? VERDICT_KERNEL : VERDICT_SUSPENDED;
}

/* A signal handler may hit a site at any point of this. */
static void open_gate(struct lane_header *header, union lane_gate gate)
{
	const struct lane_layout *layout = &header->layout;

	lane_thread.gate = 0;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	lane_thread.places = (struct lane_places){
		lane_at(header, lane_row_offset(layout, 0)),
		lane_at(header, lane_data_offset(layout, 0)),
		lane_row_offset(layout, 1) - lane_row_offset(layout, 0),
		lane_data_offset(layout, 1) - lane_data_offset(layout, 0),
		layout->ring_words,
		layout->ring_count,
	};
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	lane_thread.gate = gate.word;
}

enum verdict admit(struct lane_header *header, const struct lane_site *site)
{
	const union lane_gate gate = header ? lane_read_gate(header) : (union lane_gate){ 0 };
	const bool has_kernel = gate.mode & LANE_HAS_KERNEL;
	enum verdict verdict;
	uint8_t destinations;

	if (!lane_is_on(gate) || has_kernel)
		switch_off(header, site);
	if (!header || !lane_is_on(gate) || (has_kernel && gate.has_guest))
		return VERDICT_KERNEL;
	destinations = ((uint8_t *)lane_at(header, LANE_DESTINATIONS))[site->number];
	if (!destinations)
		return VERDICT_KERNEL;
	if (!lane_thread.stamp)
		lane_thread.stamp = (uint64_t)read_tid() << TRAILER_TID;
	verdict = check_suspension(header, gate);
	if (verdict != VERDICT_RECORD)
		return verdict;
	/*
	 * From one hit in the kernel, the tracer learns the thread's name and will hear of its end.
	 */
	if (has_kernel && lane_thread.introduced_to != gate.owner) {
		if (!(destinations & TO_ANY_RECORD))
			return VERDICT_RECORD;
		lane_thread.introduced_to = gate.owner;
		lane_thread.has_break = false;
		return VERDICT_KERNEL;
	}
	if (header->has_rseq && !lane_thread.has_break &&
	    !(gate.mode & (LANE_COUNTS_THREADS | LANE_USES_CLOCK)))
		open_gate(header, gate);
	return VERDICT_RECORD;
}

void admit_note_call(bool suspends)
{
	struct lane_header *header = *lane_process.header;

	lane_process.was_called = true;
	lane_process.suspensions += suspends && !(lane_process.calls & 1);
	lane_process.calls = ((lane_process.calls + 2) & ~1) | suspends;
	if (header)
		__atomic_store_n(&header->gate.calls, lane_process.calls, __ATOMIC_SEQ_CST);
}

void admit_set_count(int32_t count)
{
	*(volatile int32_t *)&lane_thread.suspend_count = count;
	lane_thread.has_break |= count < 0;
	lane_thread.gate = 0;
}
