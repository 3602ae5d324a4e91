/* The process's lane, as the library's files share it. */
#pragma once

#include <linux/futex.h>
#include <time.h>
#include <tracenote/lane_wire.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define NANOS_PER_SECOND UINT64_C(1000000000)
/* Of a site's `type_and_level`. */
#define TYPE_SHIFT 4
#define LEVEL_MASK 0xf

struct lane_process {
	/* It is in a page that any fork wipes, so that no child writes to its parent's lane. */
	struct lane_header *const *header;
	ptrdiff_t rseq_offset; /* from the thread pointer */
	uint16_t calls;        /* as in union lane_gate */
	bool was_called;
	uint32_t suspensions; /* how often tn_suspend has set the flag */
};

/* The lane's layout, worked out for the usual hit. */
struct lane_places {
	char *rows;
	char *data;
	uint64_t row_size;
	uint64_t ring_size; /* with its slack */
	uint64_t ring_words;
	uint32_t ring_count;
};

struct lane_thread {
	uint64_t gate; /* as it was when the thread was last found free to record; or 0 */
	struct lane_places places; /* they hold as long as `gate` does */
	uint64_t stamp;            /* the tid and the sequence, in their places in a trailer */
	uint32_t introduced_to;    /* the owner whose BPF program has seen it */
	uint32_t suspensions;
	int32_t suspend_count; /* the BPF program reads this too */
	bool has_break;
};

extern HIDDEN struct lane_process lane_process;
extern HIDDEN __thread struct lane_thread lane_thread __attribute__((tls_model("initial-exec")));

static inline union lane_gate lane_read_gate(const struct lane_header *header)
{
	return (union lane_gate){ __atomic_load_n(&header->gate.word, __ATOMIC_ACQUIRE) };
}

static inline bool lane_is_on(union lane_gate gate)
{
	return (gate.mode & LANE_ON) && !(gate.owner & FUTEX_OWNER_DIED);
}

static inline void *lane_at(struct lane_header *header, uint64_t offset)
{
	return (char *)header + offset;
}

static inline void *lane_follow(const int32_t *offset)
{
	return (char *)offset + *offset;
}

static inline uint64_t lane_read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NANOS_PER_SECOND + now.tv_nsec;
}

static inline uint64_t lane_now(void)
{
	return lane_read_clock(CLOCK_MONOTONIC);
}
