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
	uint64_t current;       /* the kernel's own number for the task that has this CPU */
	uint64_t current_start; /* its CPU time when it got it */
	uint64_t last_length;   /* of the run before, however short */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct long_runs);
} long_runs SEC(".maps");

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

/*
 * The kernel's own start of a run is used only if the switch to it was not seen. A real-time task
 * has none, and it is reset in the middle of a run, as when a task exits.
 */
static __always_inline void note_switch(const struct task_struct *previous,
					const struct task_struct *next)
{
	struct long_runs *latest = lookup_by_number(&long_runs, 0);
	uint64_t start, length;

	if (!latest)
		return;
	start = latest->current_start;
	/*
	 * The verifier refuses one instruction that loads from the map or the task, as clang makes.
	 */
	KEEP_CHECKS(start);
	if (UNLIKELY(latest->current != (uint64_t)previous->pid))
		start = previous->prio < FIRST_FAIR_PRIORITY ? previous->se.sum_exec_runtime
							     : previous->se.prev_sum_exec_runtime;
	length = previous->se.sum_exec_runtime - start;
	latest->last_length = length;
	latest->current = next->pid;
	latest->current_start = next->se.sum_exec_runtime;
	if (UNLIKELY(length >= LONG_RUN) && previous->pid)
		add_long_run(previous->pid, length);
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

/* Whether the rival's runs since `began` were those of more processes than `pid`. */
__noinline int has_namesakes(const struct long_runs *latest, uint64_t rival, uint64_t began,
			     uint32_t pid)
{
	for (int i = 0; latest && i < LONG_RUN_COUNT; i++) {
		const struct long_run *run = &latest->runs[i];

		if (run->rival == rival && run->ended > began && run->identity.pid != pid)
			return true;
	}
	return false;
}

/*
 * Sets `by` and `by_others` for a wait that began then and is ending. If no task has had a long run
 * since, the rival is the one that is leaving the CPU. One that is several processes has no pid.
 */
__noinline int identify_rival(struct activity_message *out, uint64_t began)
{
	const struct long_runs *latest = lookup_by_number(&long_runs, 0);
	uint64_t rival = 0, oldest, remembered;
	int most = 0;

	if (!out || !latest)
		return 0;
	for (int i = 0; i < LONG_RUN_COUNT; i++) {
		const struct long_run *run = &latest->runs[i];
		const int time = run->ended > began ? measure_runs(latest, run->rival, began) : 0;

		if (time > most) {
			most = time;
			rival = run->rival;
			out->by = run->identity;
		}
	}
	if (!most) {
		identify_task(&out->by, bpf_get_current_task());
		most = (int)(latest->last_length / RUN_UNIT);
	} else if (has_namesakes(latest, rival, began, out->by.pid)) {
		out->by.pid = 0;
	}
	/*
	 * The runs may cover only the end of the wait. Its start is taken to be shared out alike.
	 */
	oldest = latest->count % LONG_RUN_COUNT;
	oldest = latest->runs[oldest].ended - latest->runs[oldest].length;
	remembered = (out->ended - (oldest > began ? oldest : began)) / RUN_UNIT;
	if (most && (uint64_t)most < remembered)
		out->by_others = out->duration / remembered * (remembered - most);
	return 0;
}
