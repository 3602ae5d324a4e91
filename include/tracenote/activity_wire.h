/* SPDX-License-Identifier: MIT */
/*
 * What the BPF programs and the tracer share about the activity of threads: waits, samples, states
 * and signals. It is not installed.
 */
#pragma once

#include <stdbool.h>
#include <tracenote/wire.h>

#define MAX_WATCHED_THREADS 32768
#define WATCH_FILTER_SIZE 8192
#define WATCH_SLOT_COUNT 256
#define MAX_SAVED_REGISTERS 33
#define NO_CALL (-1)

/* The record sources whose totals are kept apart from the hits'. */
enum kernel_source {
	SOURCE_WAITS,
	SOURCE_SAMPLES,
	KERNEL_SOURCE_COUNT
};

enum run_state {
	STATE_RUNNING,
	STATE_RUNNABLE,
	STATE_BLOCKED,
	STATE_STOPPED,   /* by a signal, a debugger or a freezer; it counts as blocked */
	STATE_THROTTLED, /* by its cgroup's limit; it counts as runnable, and is only in messages */
};

#define state_is_blocked(state) ((state) == STATE_BLOCKED || (state) == STATE_STOPPED)

/* A state and when it began, in one word so that another CPU sees both or neither. */
#define change_at(time, state) ((uint64_t)(time) << 2 | (state))
#define change_time(change) ((change) >> 2)
#define change_state(change) ((change)&3)

/* Short waits that have had no record yet. bpf/wait_sums.h has the rules. */
struct wait_sum {
	uint64_t place; /* a hash of where in the program they were */
	uint64_t began;
	uint64_t ended;
	uint64_t duration;
	uint32_t count;
	uint32_t last_was_long; /* the last wait at its place, which then was not added */
	uint64_t longest;
};

enum wait_sum_index {
	CALL_SUMS = 8, /* the first so many are for the latest places of system calls */
	FAULT_SUM = CALL_SUMS,
	RUNQUEUE_SUM,
	LONG_SUM, /* one long wait in a call or a fault, until its record is sent */
	WAIT_SUM_COUNT
};

/* By the kernel's own number for the thread. What every switch needs comes first. */
struct watched_thread {
	uint64_t task;   /* the kernel address of its struct task_struct */
	uint64_t change; /* it also identifies the current wait, and the copy of its stack */
	struct thread_times times;
	/* When an outermost span last began or ended. No sum has waits from both sides of that. */
	uint64_t boundary;
	uint64_t cpu_time;  /* the kernel's own total, as it last left a CPU */
	int64_t allowance;  /* bytes of stack that it may copy */
	uint64_t unseen;    /* the `change` of a wait whose end was not seen, or 0 */
	uint64_t due_fault; /* the `change` of a wait for a page whose record lacks only the file */
	uint64_t group;     /* the kernel address of its cgroup for the CPU */
	uint64_t throttled_time; /* that of the counter of the nearest cgroup with a limit, or 0 */

	/* These are about the current wait. */
	uint64_t throttled_before;
	uint64_t ran;      /* how long it had the CPU just before, or 0 */
	uint64_t argument; /* these two are as in struct activity_message */
	int32_t call;
	uint32_t sum_index; /* enum wait_sum_index: its place's, until it turns out long */
	uint32_t owner;     /* of the mutex, as its own namespace numbers threads */
	int32_t other_fd;   /* what it waits for, if not its call's first argument; else negative */
	uint32_t copied;    /* bytes of stack, or SWEPT if the tracer is to read it */
	uint32_t is_queued; /* for the sweep */
	bool is_due;        /* its sum was full as it began, so it will have a record */
	int16_t depth;      /* of its open spans, roughly */
	struct wait_sum sums[WAIT_SUM_COUNT];

	uint64_t woken_early; /* when it was last woken before it had left its CPU */
	uint64_t registers;   /* the kernel address of its struct pt_regs */
	uint64_t own_number;  /* see own_number_of */
	uint32_t pid;
	uint32_t tid;
	int32_t own_count; /* its suspend count, less what the tracer has added */
};

struct watch_state {
	uint64_t threshold; /* the shortest wait with a record of its own; 0 if waits are off */
	uint64_t lost[KERNEL_SOURCE_COUNT];
	uint64_t unwatched; /* threads for which the map had no room */
	uint64_t queued;    /* threads that the next sweep will look at */
	/* How many watched threads have each hash. It spares other threads a lookup. */
	uint32_t filter[WATCH_FILTER_SIZE];
	/* A thread's entry is here, which is quicker than the map, unless another has its slot. */
	uint32_t slot_keys[WATCH_SLOT_COUNT]; /* 0 if free */
	struct watched_thread slots[WATCH_SLOT_COUNT];
};

struct user_registers {
	uint64_t words[MAX_SAVED_REGISTERS]; /* the start of struct pt_regs */
	uint64_t stack_start;                /* the part of the stack that is worth copying */
	uint64_t stack_size;
};

/*
 * The `flags` of a stack's messages. A wait's or a fault's stack is sent well before its record,
 * and a sample may come between them. So the tracer holds one stack for each use.
 */
enum stack_use {
	STACK_FOR_EVENT,
	STACK_FOR_SAMPLE,
};

/* MESSAGE_STACK_START, which pieces follow, or MESSAGE_STACK_WANTED: the tracer must read them. */
struct registers_message {
	struct message message;
	uint64_t stack_id;
	uint64_t key; /* of its struct watched_thread */
	struct user_registers registers;
};

/* Of a process that is not traced it has only the pid and the name. An empty name is nobody. */
struct task_identity {
	uint32_t pid;
	uint32_t tid;
	char name[THREAD_NAME_SIZE];
};

#define FILE_NAME_SIZE 256
#define FILE_NAMES_START_LIMIT 512

enum file_naming {
	NAMED_NOT_AT_ALL,
	NAMED_BY_PATH,     /* `names` is one string */
	NAMED_UP_TO_ROOT,  /* it has a string for the file, one for its folder, and so on */
	NAMED_PART_OF_WAY, /* the same, but the outer folders did not fit */
	NAMED_BY_ADDRESS,
};

struct waited_file {
	uint64_t dentry; /* these two are the BPF program's own */
	uint64_t mount;
	uint16_t naming;
	uint16_t mode;
	uint16_t length; /* of `names` */
	uint16_t family;
	uint16_t peer_port; /* in network order */
	uint16_t own_port;  /* in host order */
	uint8_t peer[16];
	char names[FILE_NAMES_START_LIMIT + FILE_NAME_SIZE];
};

/* In the `flags` of a MESSAGE_WAIT: `by` sent a signal, and did not provide what was awaited. */
#define WAIT_WAS_INTERRUPTED 1

/* MESSAGE_WAIT: `count` waits between `began` and `ended`, with the details of the last. */
struct activity_message {
	struct message message;
	char name[THREAD_NAME_SIZE];
	uint64_t began;
	uint64_t ended;
	uint64_t duration;
	uint64_t count;
	uint64_t ran;       /* as in struct watched_thread */
	uint64_t by_others; /* the part of a wait for a CPU in which `by` did not have it */
	uint64_t stack_id;
	uint64_t argument; /* the system call's first, or the address of a fault */
	int32_t call;
	uint32_t state;          /* enum run_state */
	struct task_identity by; /* who woke it, or had the CPU */
	struct task_identity holder;
	/* The first argument as a descriptor. Only the tracer knows whether that is one. */
	struct waited_file file;
};

/* A thread at one moment: as a snap lists it, or as a MESSAGE_SIGNAL is delivered to it. */
struct state_message {
	struct activity_message activity;
	struct thread_times times;
	uint64_t switches;   /* how often it has left a CPU */
	uint64_t own_number; /* see own_number_of */
	uint64_t stack_pointer;
	uint32_t owner; /* this and the rest are only for a signal */
	uint32_t signal;
	uint32_t fault_signal; /* of the fault that led to it, or 0 */
	uint64_t fault_address;
};

struct listed_thread {
	struct state_message state;
	struct user_registers registers;
};

/* A thread as its own pid namespace numbers it, which is how a mutex names its owner. */
#define own_number_of(pid_namespace, tid) ((uint64_t)(pid_namespace) << 32 | (tid))
#define own_number_beside(number, tid) own_number_of((number) >> 32, tid)

/* The start of glibc's pthread_mutex_t. */
struct mutex_head {
	uint32_t lock;
	uint32_t count;
	uint32_t owner;
	uint32_t users;
	uint32_t kind;
};

#define MUTEX_CONTENDED 2
#define MUTEX_KIND_SHARED 0x80    /* between processes */
#define MUTEX_TID_MASK 0x3fffffff /* a robust or priority-inheriting one's lock has the owner */

/* 0 unless the futex that a thread waits for looks like a mutex that is held. */
static inline uint32_t mutex_owner(const struct mutex_head *mutex)
{
	const bool is_held =
		mutex->lock == MUTEX_CONTENDED ||
		(mutex->lock > MUTEX_TID_MASK && (mutex->lock & MUTEX_TID_MASK) == mutex->owner);

	return is_held && mutex->users ? mutex->owner : 0;
}

/* These four signals are the usual ways to stop a process, so they are no crash. */
static inline bool signal_is_crash(uint32_t number)
{
	const uint32_t hangup = 1, interrupt = 2, broken_pipe = 13, terminate = 15;

	return number && number != hangup && number != interrupt && number != broken_pipe &&
	       number != terminate;
}
