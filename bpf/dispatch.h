/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/* Tells whether a process has Syscall User Dispatch on, which /proc does not show. */
#pragma once

#include "processes.h"

#define MAX_TASKS (1 << 22) /* as many as there can be pids */
#define SYSCALL_WORK_USER_DISPATCH (1 << 5)

#define task_of(link, member)                                                             \
	((const struct task_struct *)((const char *)(link)-__builtin_preserve_field_info( \
		((struct task_struct *)0)->member, BPF_FIELD_BYTE_OFFSET)))

/* Along one of the kernel's lists, with no lock. A task that ends meanwhile can derail it. */
struct task_walk {
	const struct list_head *link;
	const struct list_head *head;
	uint32_t pid;
	bool is_found;
};

static __always_inline bool take_step(struct task_walk *walk)
{
	const struct list_head *link = walk->link;

	walk->link = BPF_CORE_READ(link, next);
	return walk->link && walk->link != walk->head;
}

static long seek_process(uint32_t round, struct task_walk *walk)
{
	if (!take_step(walk))
		return 1;
	walk->is_found = (uint32_t)task_number((uint64_t)task_of(walk->link, tasks)) == walk->pid;
	return walk->is_found;
}

static long seek_dispatch(uint32_t round, struct task_walk *walk)
{
	const struct task_struct *thread;

	if (!take_step(walk))
		return 1;
	thread = task_of(walk->link, thread_node);
	return (BPF_CORE_READ(thread, thread_info.syscall_work) & SYSCALL_WORK_USER_DISPATCH) != 0;
}

/* Run by the tracer, with a pid. Returns 0 only if it has seen every thread with dispatch off. */
SEC("raw_tp")
int find_dispatch(const struct bpf_raw_tracepoint_args *context)
{
	const struct task_struct *task = current_task();
	struct task_walk walk = { .pid = context->args[0] };

	walk.link = walk.head = &BPF_CORE_READ(task, group_leader)->tasks;
	bpf_loop(MAX_TASKS, seek_process, &walk, 0);
	if (!walk.is_found)
		return 1;
	task = task_of(walk.link, tasks);
	walk.link = walk.head = &BPF_CORE_READ(task, signal)->thread_head;
	bpf_loop(MAX_TASKS, seek_dispatch, &walk, 0);
	return walk.link != walk.head;
}
