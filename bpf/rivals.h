/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/* Finds the rival of a thread that waited for a CPU: the task that had it the most meanwhile. */
#pragma once

#include "activity.h"

#define LONG_RUN (SECOND / 2000)
#define LONG_RUN_COUNT 16
#define FIRST_FAIR_PRIORITY 100
#define RUN_UNIT (SECOND / 1000000) /* times in this unit fit the int that a function returns */

/* The latest times that any task has had one CPU for long. */
struct long_runs {
	struct {
		uint64_t task; /* the kernel's own number for it */
		uint64_t ended;
		uint64_t length;
		/* Noted at once, as the task may have been freed by the end of a wait. */
		struct task_identity identity;
	} runs[LONG_RUN_COUNT];
	uint64_t count;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct long_runs);
} long_runs SEC(".maps");

/* Only the fair scheduler keeps the start of a run. */
static __always_inline uint64_t current_run(const struct task_struct *task)
{
	return task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;
}

/* For the current task, as it leaves the CPU. */
static __always_inline void note_long_run(const struct task_struct *task)
{
	const uint64_t length = current_run(task);
	struct long_runs *latest;
	uint64_t index;

	if (length < LONG_RUN || task->prio < FIRST_FAIR_PRIORITY || !task->pid)
		return;
	latest = lookup_by_number(&long_runs, 0);
	if (!latest)
		return;
	index = latest->count++ % LONG_RUN_COUNT;
	latest->runs[index].task = task->pid;
	latest->runs[index].ended = bpf_ktime_get_ns();
	latest->runs[index].length = length;
	latest->runs[index].identity = (struct task_identity){ 0 };
	identify_task(&latest->runs[index].identity, bpf_get_current_task());
}

/* How long the task has had this CPU since `began`, in its long runs. In RUN_UNIT. */
__noinline int measure_runs(const struct long_runs *latest, uint64_t task, uint64_t began)
{
	uint64_t total = 0;

	for (int i = 0; latest && i < LONG_RUN_COUNT; i++) {
		const uint64_t since = latest->runs[i].ended - began,
			       length = latest->runs[i].length;

		if (latest->runs[i].task == task && (int64_t)since > 0)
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
		const uint64_t task = latest->runs[i].task;
		const int time = latest->runs[i].ended > began && task != waiter
					 ? measure_runs(latest, task, began)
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
		if (leaving->prio >= FIRST_FAIR_PRIORITY)
			most = (int)(current_run(leaving) / RUN_UNIT);
	}
	if (most && (uint64_t)most < remembered)
		out->by_others = out->duration / remembered * (remembered - most);
	return 0;
}
