/* What a thread was doing, by a wait, a sample, a state or a crash. */
#pragma once

#include "records/record.h"

/* Stored in trace files. */
enum cause {
	CAUSE_CPU,
	CAUSE_RUNQUEUE,
	CAUSE_THROTTLED,
	CAUSE_LOCK,
	CAUSE_FILE,
	CAUSE_NETWORK,
	CAUSE_PIPE,
	CAUSE_POLL,
	CAUSE_SLEEP,
	CAUSE_FAULT,
	CAUSE_CHILD,
	CAUSE_STOPPED,
	CAUSE_QUEUED,
	CAUSE_OTHER,
	CAUSE_UNKNOWN,
	CAUSE_COUNT
};

/* Any string may be NULL. The stack is the record's. */
struct activity {
	enum cause cause;
	uint64_t ago; /* how long before the record's time it ended, or was seen */
	/*
	 * Of a wait, or of several short ones together; of a state so far, or 0; a sample's period.
	 */
	uint64_t duration;
	uint64_t between; /* the time between those short waits */
	uint64_t count;
	uint64_t ran;         /* how long it had the CPU just before the last of them, or 0 */
	const char *call;     /* the system call, or a crash's signal */
	const char *detail;   /* the path or the peer, or what is known of a crash or a mutex */
	const char *no_stack; /* why it has none */
	bool has_address;
	uint64_t address; /* of the futex, or of the fault */
	/* Each has an empty name if there is none, and a tid of 0 if it is not traced. */
	struct thread by;          /* woke it, or had the CPU */
	struct thread holder;      /* of the mutex, as the wait began */
	uint64_t by_others;        /* the part of a wait for a CPU in which `by` did not have it */
	struct thread_times times; /* of a state or a crash */
};

/* The one that is to blame, or NULL. */
static inline const struct thread *activity_culprit(const struct activity *activity)
{
	return activity->holder.tid   ? &activity->holder
	       : activity->by.name[0] ? &activity->by
				      : NULL;
}

static inline bool cause_is_runnable(enum cause cause)
{
	return cause == CAUSE_RUNQUEUE || cause == CAUSE_THROTTLED;
}

/* As `kind` in JSON. */
const char *cause_name(enum cause cause);
/* "running", "runnable" or "blocked". */
const char *cause_state_name(enum cause cause);
