/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/* Adds the traced threads to the map in watched.h and removes them, and takes their samples. */
#pragma once

#include "activity.h"

/* A thread's allowance for copies of its stack starts at this, and never passes it. */
#define MAX_ALLOWANCE (512 * KIB)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop

/* From own_number_of to the address of the thread's struct task_struct. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_WATCHED_THREADS);
	__type(key, uint64_t);
	__type(value, uint64_t);
} own_numbers SEC(".maps");

/* The keys of threads that began a wait with no copy of their stack. See sweep_waits. */
struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, MAX_WATCHED_THREADS);
	__type(value, uint32_t);
} uncopied SEC(".maps");

static const struct watched_thread empty_watched;

static __always_inline void queue_for_sweep(struct watched_thread *watched, uint32_t key)
{
	if (watched->is_queued || __sync_lock_test_and_set(&watched->is_queued, true))
		return;
	if (bpf_map_push_elem(&uncopied, &key, BPF_ANY))
		watched->is_queued = false;
	else
		__sync_fetch_and_add(&watching.queued, 1);
}

/* Whether neither the thread, its process nor the recorder is suspended. */
__noinline int is_recorded(const struct watched_thread *watched)
{
	const struct thread_control *control;
	const struct process_state *process;

	if (!watched)
		return false;
	process = lookup_by_number(&processes, watched->pid);
	/* It is exiting. Its last wait was begun while recording if its stack was copied. */
	if (!process)
		return watched->copied != 0;
	control = lookup_by_number(&thread_controls, watched->tid);
	return !suspension_holds(process->suspension) &&
	       watched->own_count + (control ? control->adjustment : 0) >= 0;
}

/* Counts a loss if there is no room. */
static __always_inline struct activity_message *reserve_record(enum kernel_source source)
{
	struct activity_message *sent = bpf_ringbuf_reserve(&activities, sizeof(*sent), 0);

	if (!sent && !is_for_snaps)
		__sync_fetch_and_add(&watching.lost[source], 1);
	return sent;
}

/* If the key in the slot for `key` is `old`, makes it `new`. Returns what it was. */
static __always_inline uint32_t replace_slot_key(uint32_t key, uint32_t old, uint32_t new)
{
	return __sync_val_compare_and_swap(&watching.slot_keys[key % WATCH_SLOT_COUNT], old, new);
}

__noinline int unwatch(uint32_t key)
{
	struct watched_thread *watched = find_by_key(key);
	const uint32_t copy = key;
	uint64_t number;

	if (!watched)
		return 0;
	number = watched->own_number;
	bpf_map_delete_elem(&own_numbers, &number);
	watched->task = 0;
	if (replace_slot_key(key, key, 0) == key ||
	    bpf_map_delete_elem(&watched_threads, &copy) == 0)
		__sync_fetch_and_add(filter_of(key), -1);
	return 0;
}

/* Makes an empty entry, if there is room. */
__noinline int add_entry(uint32_t key)
{
	const uint32_t copy = key, holder = replace_slot_key(key, 0, key);

	if (!holder)
		watching.slots[key % WATCH_SLOT_COUNT] = (struct watched_thread){ 0 };
	else if (holder == key ||
		 bpf_map_update_elem(&watched_threads, &copy, &empty_watched, BPF_NOEXIST))
		return 0;
	__sync_fetch_and_add(filter_of(key), 1);
	return 0;
}

static __always_inline void note_call(struct watched_thread *watched,
				      const struct pt_regs *registers)
{
	watched->call = (int32_t)registers->CALL_FIELD;
	watched->argument = watched->call < 0 ? 0 : registers->FIRST_ARGUMENT_FIELD;
	watched->other_fd = -1;
}

static __always_inline int32_t read_own_count(struct task_struct *task)
{
	const struct thread_state *thread = bpf_task_storage_get(&threads, task, NULL, 0);

	if (thread && thread->is_counted)
		return thread->count - thread->adjustment;
	return task->start_time >= state.initial_count_since ? state.initial_count : 0;
}

/* The scheduler's hooks ignore the entry until it has its `task`, so that is set last. */
static __always_inline void watch_if_traced(struct task_struct *task, enum run_state run_state)
{
	const uint64_t address = address_of(task);
	const uint32_t key = task->pid, pid = process_number((const struct task_struct *)address);
	struct watched_thread *watched;
	uint64_t number;

	if (!is_traced(pid) || (task->flags & PF_EXITING))
		return;
	unwatch(key);
	add_entry(key);
	watched = find_by_key(key);
	if (!watched) {
		__sync_fetch_and_add(&watching.unwatched, 1);
		return;
	}
	watched->own_number = number = own_number((const struct task_struct *)address);
	bpf_map_update_elem(&own_numbers, &number, &address, BPF_ANY);
	watched->pid = pid;
	watched->tid = task_number(address);
	watched->own_count = read_own_count(task);
	watched->registers = bpf_task_pt_regs(task);
	watched->cpu_time = task->se.sum_exec_runtime;
	watched->allowance = MAX_ALLOWANCE;
	note_call(watched, (const struct pt_regs *)bpf_task_pt_regs(task));
	watched->times.since = bpf_ktime_get_ns();
	watched->change = change_at(watched->times.since, run_state);
	if (watching.threshold && state_is_blocked(run_state))
		queue_for_sweep(watched, key);
	__sync_lock_test_and_set(&watched->task, address);
	/* It may have passed the hook for its exit meanwhile. */
	if (READ_ONCE(task->flags) & PF_EXITING)
		unwatch(key);
}

/* Run by the tracer once the other programs are attached. */
SEC("iter/task")
int watch_threads(const struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (task)
		watch_if_traced(task, state_of(task));
	return 0;
}

/* This and the next are attached after lifecycle's programs, so they run after them. */
SEC("tp_btf/sched_process_fork")
int watch_child(const uint64_t *context)
{
	watch_if_traced((struct task_struct *)context[1], STATE_RUNNABLE);
	return 0;
}

/* A thread that calls exec takes over the first thread's number. */
SEC("tp_btf/sched_process_exec")
int watch_program(const uint64_t *context)
{
	unwatch(context[1]);
	watch_if_traced(bpf_get_current_task_btf(), STATE_RUNNING);
	return 0;
}

/* On each CPU's clock. */
SEC("perf_event")
int take_sample(const void *context)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const uint32_t pid = process_number(current_task());
	const uint64_t id = bpf_ktime_get_ns();
	struct activity_message *sent;

	if (!is_traced(pid) || (task->flags & PF_EXITING) ||
	    (!is_for_snaps && !is_recorded(find_watched(task))))
		return 0;
	send_own_stack(pid, task_number(bpf_get_current_task()), id, STACK_FOR_SAMPLE);
	sent = reserve_record(SOURCE_SAMPLES);
	if (!sent)
		return 0;
	begin_activity(sent, bpf_get_current_task(), MESSAGE_SAMPLE);
	sent->stack_id = id;
	submit_activity(sent);
	return 0;
}
