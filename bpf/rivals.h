/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/* Finds the rival of a thread that waited for a CPU: the task that had it the most meanwhile. */
#pragma once

#include "activity.h"

#define LONG_RUN (SECOND / 2000)
#define LONG_RUN_COUNT 16
#define FIRST_FAIR_PRIORITY 100
#define RUN_UNIT (SECOND / 1000000) /* times in this unit fit the int that a function returns */
#define UNTRACED_RIVAL (1ULL << 63)

struct long_run {
	/* The kernel's own number for a traced thread. For any other, a hash of its name. */
	uint64_t rival;
	uint64_t ended;
	uint64_t length;
	/* Noted at once, as the task may have been freed by the end of a wait. */
	struct task_identity identity;
};

/* The latest times that any task has had one CPU for long. */
struct long_runs {
	struct long_run runs[LONG_RUN_COUNT];
	uint64_t count;
	uint64_t real_time_task;  /* the last to get this CPU */
	uint64_t real_time_start; /* its CPU time then */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct long_runs);
} long_runs SEC(".maps");

static __always_inline bool is_real_time(const struct task_struct *task)
{
	return task->prio < FIRST_FAIR_PRIORITY;
}

/* The kernel keeps the start of a run only for the fair scheduler's tasks. */
static __always_inline void note_start_of_run(const struct task_struct *task)
{
	struct long_runs *latest =
		UNLIKELY(is_real_time(task)) ? lookup_by_number(&long_runs, 0) : NULL;

	if (!latest)
		return;
	latest->real_time_task = task->pid;
	latest->real_time_start = task->se.sum_exec_runtime;
}

static __always_inline uint64_t current_run(const struct task_struct *task)
{
	const struct long_runs *latest =
		UNLIKELY(is_real_time(task)) ? lookup_by_number(&long_runs, 0) : NULL;
	uint64_t start = task->se.prev_sum_exec_runtime;

	KEEP_CHECKS(start); /* or one instruction would load either, which the verifier refuses */
	if (latest && latest->real_time_task == (uint64_t)task->pid)
		start = latest->real_time_start;
	return task->se.sum_exec_runtime - start;
}

/* For the current task, whose own number in the kernel is `number`. */
__noinline int add_long_run(uint64_t number, uint64_t length)
{
	struct long_runs *latest = lookup_by_number(&long_runs, 0);
	struct long_run *run;
	const uint64_t *name;

	if (!latest)
		return 0;
	run = &latest->runs[latest->count++ % LONG_RUN_COUNT];
	*run = (struct long_run){ number, bpf_ktime_get_ns(), length };
	identify_task(&run->identity, bpf_get_current_task());
	name = (const uint64_t *)run->identity.name;
	if (!run->identity.tid)
		run->rival = (name[0] * GOLDEN_RATIO_PRIME + name[1]) | UNTRACED_RIVAL;
	return 0;
}

/* As the task leaves the CPU. */
static __always_inline void note_end_of_run(const struct task_struct *task)
{
	const uint64_t length = current_run(task);

	if (UNLIKELY(length >= LONG_RUN) && task->pid)
		add_long_run(task->pid, length);
}

/* How long the rival has had this CPU since `began`, in its long runs. In RUN_UNIT. */
__noinline int measure_runs(const struct long_runs *latest, uint64_t rival, uint64_t began)
{
	uint64_t total = 0;

	for (int i = 0; latest && i < LONG_RUN_COUNT; i++) {
		const uint64_t since = latest->runs[i].ended - began,
			       length = latest->runs[i].length;

		if (latest->runs[i].rival == rival && (int64_t)since > 0)
			total += since < length ? since : length;
	}
	return (int)(total / RUN_UNIT);
}

/*
 * Sets `by` and `by_others` for a wait that began then and is ending. If no task has had a long run
 * since, the rival is the one that is leaving the CPU. `waiter` is the kernel's own number for it.
 */
__noinline int identify_rival(struct activity_message *out, uint64_t waiter, uint64_t began)
{
	const struct long_runs *latest = lookup_by_number(&long_runs, 0);
	const struct task_struct *leaving = bpf_get_current_task_btf();
	uint64_t oldest, remembered;
	int most = 0;

	if (!out || !latest)
		return 0;
	for (int i = 0; i < LONG_RUN_COUNT; i++) {
		const uint64_t rival = latest->runs[i].rival;
		const int time = latest->runs[i].ended > began && rival != waiter
					 ? measure_runs(latest, rival, began)
					 : 0;

		if (time > most) {
			most = time;
			out->by = latest->runs[i].identity;
		}
	}
	/* The rival's share of the time that the runs go back stands for all of the wait. */
	oldest = latest->count % LONG_RUN_COUNT;
	oldest = latest->runs[oldest].ended - latest->runs[oldest].length;
	remembered = (out->ended - (oldest > began ? oldest : began)) / RUN_UNIT;
	if (!most) {
		identify_task(&out->by, bpf_get_current_task());
		most = (int)(current_run(leaving) / RUN_UNIT);
	}
	if (most && (uint64_t)most < remembered)
		out->by_others = out->duration / remembered * (remembered - most);
	return 0;
}
