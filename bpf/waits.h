/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/*
 * The scheduler's hooks. They keep each watched thread's times, and send a record for each long
 * wait, and for short ones that add up to as much.
 *
 * A thread's memory can be read only as it leaves the CPU, when nobody knows how long it will wait.
 * So its stack is copied then as far as an allowance goes, which keeps the cost in proportion to
 * time. It earns that while it runs (earn_allowance) and in waits that are not brief, spends it in
 * begin_blocked, and gets it back if the wait has a record (end_blocked). For a long wait with no
 * copy, the sweep has the tracer read the stack.
 *
 * A `change` is a state and the time that it began (change_at). It is unique to one wait, so it
 * also pairs the wait's record with the copy of its stack.
 */
#pragma once

#include "rivals.h"
#include "wait_sums.h"

/* A thread earns a byte of allowance for every 1 << this many ns that it runs. */
#define ALLOWANCE_SHIFT 9
/* And for every 1 << this many ns of a wait. A brief wait earns none, as busy threads have many. */
#define WAITING_ALLOWANCE_SHIFT 7
#define BRIEF_TIME (SECOND / 10000)
#define RESERVED_ALLOWANCE (MAX_ALLOWANCE / 2) /* see begin_blocked */
#define MAX_WAKE_LATENCY (SECOND / 4000)
#define MAX_CGROUP_DEPTH 16
#define NO_QUOTA UINT64_MAX

#ifdef __TARGET_ARCH_x86
#define PERF_REGISTER_COUNT 21
#else
#define PERF_REGISTER_COUNT 34
#endif

/* struct bpf_perf_event_data, whose own header would declare struct pt_regs again. */
struct perf_context {
	uint64_t registers[PERF_REGISTER_COUNT];
	uint64_t period;
	uint64_t address;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cfs_bandwidth {
	uint64_t quota;
	uint64_t throttled_time;
};

struct task_group {
	struct task_group *parent;
	struct cfs_bandwidth cfs_bandwidth;
};

struct vm_area_struct {
	struct file *vm_file;
};

#pragma clang attribute pop

/* ---- Records ---- */

/* Empties the sum. NULL if the thread is suspended, or the record is lost. */
static __always_inline struct activity_message *
begin_wait_record(struct watched_thread *watched, struct wait_sum *sum, enum run_state run_state)
{
	struct activity_message *sent = is_recorded(watched) ? reserve_record(SOURCE_WAITS) : NULL;

	if (sent) {
		begin_activity(sent, watched->task, MESSAGE_WAIT);
		sent->began = sum->began;
		sent->ended = sum->ended;
		sent->duration = sum->duration;
		sent->count = sum->count;
		sent->ran = watched->ran;
		sent->state = run_state;
	}
	sum->duration = 0;
	return sent;
}

/* `file` is 0 if the fault turned out not to be a major one, or the memory is no file's. */
__noinline int send_due_fault(struct watched_thread *watched, uint64_t file, uint64_t address)
{
	struct activity_message *sent;

	if (!watched)
		return 0;
	sent = begin_wait_record(watched, current_sum(watched), STATE_BLOCKED);
	if (sent) {
		sent->stack_id = watched->due_fault;
		sent->ran = 0;
		sent->argument = address;
		describe_file(&sent->file, file);
		submit_activity(sent);
	}
	watched->due_fault = 0;
	return 0;
}

/* Whether the current task is in a call on the other end of that connection, within this host. */
static __always_inline bool is_peer(const struct waited_file *file)
{
	const struct sock_common *sock =
		socket_of(file_of(current_task(), user_registers()->FIRST_ARGUMENT_FIELD));

	return sock && file->naming == NAMED_BY_ADDRESS && file->peer_port &&
	       BPF_CORE_READ(sock, skc_num) == __builtin_bswap16(file->peer_port) &&
	       BPF_CORE_READ(sock, skc_dport) == __builtin_bswap16(file->own_port);
}

/*
 * Whether the current task made the wake-up, and not an interrupt. An interrupt runs on a stack of
 * its own, or else has interrupted the task outside any system call.
 */
static __always_inline bool is_waker(uint64_t context, const struct waited_file *file)
{
	const struct task_struct *task = current_task();
	const uint32_t flags = BPF_CORE_READ(task, flags);
	const bool is_on_own_stack = context >= (uint64_t)BPF_CORE_READ(task, stack) &&
				     context < address_of(user_registers());

	if ((flags & PF_KTHREAD) ||
	    ((int32_t)user_registers()->CALL_FIELD < 0 && !(flags & PF_EXITING)))
		return false;
	return is_on_own_stack || is_peer(file);
}

/*
 * Whether the current task is waking this one with a signal, or to stop it. A signal for the whole
 * process may be another thread's to take, but a call to futex sends none.
 */
__noinline int is_interrupted(uint64_t address)
{
	const struct task_struct *task = (const struct task_struct *)address;
	const uint64_t pending = BPF_CORE_READ(task, pending.signal.sig[0]) |
				 BPF_CORE_READ(task, signal, shared_pending.signal.sig[0]);

	if (BPF_CORE_READ(task, jobctl) &
	    (JOBCTL_STOP_PENDING | JOBCTL_TRAP_STOP | JOBCTL_TRAP_FREEZE))
		return true;
	return (pending & ~BPF_CORE_READ(task, blocked.sig[0])) &&
	       user_registers()->CALL_FIELD != SYS_FUTEX;
}

/* `context` is the address of the hook's arguments, which are on the kernel's stack, or 0. */
__noinline int send_blocked(struct watched_thread *watched, uint64_t change, uint64_t context)
{
	struct activity_message *sent;
	const uint64_t *holder;
	uint64_t number;

	if (!watched)
		return 0;
	sent = begin_wait_record(watched, current_sum(watched), change_state(change));
	if (!sent)
		return 0;
	sent->stack_id = change;
	sent->call = watched->call;
	sent->argument = watched->argument;
	describe_call(sent, watched->task, watched->other_fd);
	if (context && is_waker(context, &sent->file)) {
		identify_task(&sent->by, bpf_get_current_task());
		if (is_interrupted(watched->task))
			sent->message.flags = WAIT_WAS_INTERRUPTED;
	}
	number = own_number_beside(watched->own_number, watched->owner);
	holder = watched->owner ? bpf_map_lookup_elem(&own_numbers, &number) : NULL;
	/* If the mutex's first holder has exited, the waker is the only holder known. */
	if (holder)
		identify_task(&sent->holder, *holder);
	else if (watched->owner && sent->by.tid && !sent->message.flags)
		sent->holder = sent->by;
	submit_activity(sent);
	return 0;
}

/* Returns whether to call send_blocked. */
static __always_inline bool end_blocked(struct watched_thread *watched,
					const struct task_struct *task, uint64_t change,
					uint64_t now)
{
	const uint64_t length = now - change_time(change);
	const bool is_fault = watched->sum_index == FAULT_SUM;

	watched->times.blocked += length;
	if (length >= BRIEF_TIME)
		watched->allowance += (int64_t)(length >> WAITING_ALLOWANCE_SHIFT);
	/* With no copy of its stack, it leaves a full sum's record to the next wait. */
	if (!add_blocked_wait(watched, change_time(change), now) && !watched->is_due &&
	    !(watched->copied && is_full(current_sum(watched), current_sum(watched)->duration)))
		return false;
	watched->allowance += watched->copied;
	if (!is_fault || !BPF_CORE_READ_BITFIELD(task, in_iowait))
		return true;
	/* A fault's address is told as it ends. A hook on its start would slow every fault. */
	watched->due_fault = change;
	return false;
}

/* ---- Runnable threads ---- */

__noinline int find_cpu_limit(struct watched_thread *watched)
{
	const struct task_group *group = NULL;
	const struct task_struct *task;

	if (!watched || !bpf_core_field_exists(group->cfs_bandwidth.throttled_time))
		return 0;
	task = (const struct task_struct *)watched->task;
	group = BPF_CORE_READ(task, sched_task_group);
	watched->group = (uint64_t)group;
	watched->throttled_time = 0;
	for (int depth = 0; group && depth < MAX_CGROUP_DEPTH; depth++) {
		if (BPF_CORE_READ(group, cfs_bandwidth.quota) != NO_QUOTA) {
			watched->throttled_time = (uint64_t)&group->cfs_bandwidth.throttled_time;
			break;
		}
		group = BPF_CORE_READ(group, parent);
	}
	return 0;
}

static __always_inline uint64_t read_throttled_time(const struct watched_thread *watched)
{
	uint64_t time = 0;

	if (watched->throttled_time)
		bpf_probe_read_kernel(&time, sizeof(time), (const void *)watched->throttled_time);
	return time;
}

static __always_inline void begin_runnable(struct watched_thread *watched,
					   const struct task_struct *task, uint64_t now)
{
	if (bpf_core_field_exists(task->sched_task_group) &&
	    UNLIKELY(watched->group != (uint64_t)task->sched_task_group))
		find_cpu_limit(watched);
	watched->throttled_before = read_throttled_time(watched);
	watched->change = change_at(now, STATE_RUNNABLE);
}

/* The cgroup's counter goes up as its limit is lifted. */
__noinline int send_runnable(struct watched_thread *watched, uint64_t began, uint64_t now)
{
	struct activity_message *sent;
	bool was_throttled;

	if (!watched)
		return 0;
	was_throttled =
		read_throttled_time(watched) - watched->throttled_before > (now - began) / 2;
	find_cpu_limit(watched);
	sent = begin_wait_record(watched, &watched->sums[RUNQUEUE_SUM],
				 was_throttled ? STATE_THROTTLED : STATE_RUNNABLE);
	if (!sent)
		return 0;
	if (!was_throttled)
		identify_rival(sent, began);
	submit_activity(sent);
	return 0;
}

/*
 * An idle CPU takes some microseconds to wake up. The kernel's own statistics count that as part of
 * the wait, and over many short waits it adds up. Returns whether it was counted so.
 */
static __always_inline bool extend_short_wait(struct watched_thread *watched, uint64_t woken,
					      uint64_t now)
{
	struct wait_sum *sum = current_sum(watched);

	if (now - woken > MAX_WAKE_LATENCY || sum->ended != woken || !sum->duration)
		return false;
	sum->ended = now;
	sum->duration += now - woken;
	watched->times.blocked += now - woken;
	return true;
}

static __always_inline void switch_in(struct watched_thread *watched,
				      const struct task_struct *previous,
				      const struct task_struct *task, uint64_t now)
{
	const bool was_idle = !previous->pid;
	struct wait_sum *sum = &watched->sums[RUNQUEUE_SUM];
	const uint64_t change = watched->change, began = change_time(change);

	watched->change = change_at(now, STATE_RUNNING);
	/* Its switch out was not seen, as when it was just being added. */
	if (UNLIKELY(change_state(change) == STATE_RUNNING)) {
		watched->times = (struct thread_times){ now };
		return;
	}
	if (UNLIKELY(began > now))
		return;
	/* It was woken before it had left the CPU, or else the kernel skipped the other hook. */
	if (UNLIKELY(change_state(change) != STATE_RUNNABLE)) {
		if (watched->woken_early + MAX_WAKE_LATENCY < began) {
			if (end_blocked(watched, task, change, now))
				send_blocked(watched, change, 0);
			return;
		}
		watched->throttled_before = read_throttled_time(watched);
	}
	if (was_idle && extend_short_wait(watched, began, now))
		return;
	watched->times.runnable += now - began;
	if (add_wait(watched, sum, began, now) || sum->duration >= watching.threshold)
		send_runnable(watched, began, now);
}

/* ---- Blocked threads ---- */

/* For the current task: what its call waits for, where the first argument does not tell that. */
__noinline int note_awaited(struct watched_thread *watched, enum run_state run_state)
{
	if (!watched)
		return 0;
	watched->owner = 0;
	/* A thread that a signal has stopped still has the registers of the call that it left. */
	if (run_state != STATE_BLOCKED)
		return 0;
	if (watched->call == SYS_FUTEX)
		watched->owner = read_mutex_owner(watched->argument);
	if ((watched->call == SYS_POLL || watched->call == SYS_PPOLL) &&
	    user_registers()->SECOND_ARGUMENT_FIELD == 1)
		bpf_probe_read_user(&watched->other_fd, sizeof(watched->other_fd),
				    (const void *)watched->argument);
	/* It writes to its first descriptor, but it is the second that it reads from a disk. */
	if (watched->call == SYS_SENDFILE &&
	    BPF_CORE_READ_BITFIELD(bpf_get_current_task_btf(), in_iowait))
		watched->other_fd = (int32_t)user_registers()->SECOND_ARGUMENT_FIELD;
	return 0;
}

/*
 * For the current task. It always gets a copy if its sum is full, or the last wait at its place was
 * long. Half of the allowance is kept for the next most likely to get a record: those at a new
 * place, and those that may fill their sum.
 */
__noinline int begin_blocked(struct watched_thread *watched, uint64_t change)
{
	const struct pt_regs *registers = user_registers();
	const struct wait_sum *sum;
	bool is_known = true;
	int64_t reserved = 0;
	uint64_t summed;

	if (!watched)
		return 0;
	note_call(watched, registers);
	note_awaited(watched, change_state(change));
	if (watched->call < 0 && change_state(change) == STATE_BLOCKED)
		watched->sum_index = FAULT_SUM;
	else
		is_known = choose_sum(watched, hash_place(watched, registers));
	sum = current_sum(watched);
	summed = summed_time(watched, sum);
	watched->is_due = is_full(sum, summed);
	if (is_known && !is_full(sum, summed + sum->longest))
		reserved = RESERVED_ALLOWANCE;
	watched->copied = 0;
	if ((watched->is_due || sum->last_was_long || watched->allowance > reserved) &&
	    is_recorded(watched))
		watched->copied =
			send_own_stack(watched->pid, watched->tid, change, STACK_FOR_EVENT);
	watched->allowance -= watched->copied;
	return 0;
}

/* See catch_up. Nobody is named for it, and it has a record only if it was long. */
__noinline int send_unseen(struct watched_thread *watched)
{
	struct activity_message *sent;
	uint64_t change;

	if (!watched)
		return 0;
	change = watched->unseen;
	watched->unseen = 0;
	if (change_state(change) != STATE_RUNNABLE) {
		if (add_blocked_wait(watched, change_time(change), change_time(watched->change)))
			send_blocked(watched, change, 0);
	} else if (add_wait(watched, &watched->sums[RUNQUEUE_SUM], change_time(change),
			    change_time(watched->change))) {
		sent = begin_wait_record(watched, &watched->sums[RUNQUEUE_SUM], STATE_RUNNABLE);
		if (sent)
			submit_activity(sent);
	}
	return 0;
}

/*
 * Brief runs earn only the reserve. More would buy copies for too few of their waits to be of use.
 */
static __always_inline void earn_allowance(struct watched_thread *watched, uint64_t ran)
{
	int64_t allowance = watched->allowance;

	if (ran >= BRIEF_TIME || allowance + (BRIEF_TIME >> ALLOWANCE_SHIFT) < RESERVED_ALLOWANCE)
		allowance += (int64_t)(ran >> ALLOWANCE_SHIFT);
	watched->allowance = allowance < MAX_ALLOWANCE ? allowance : MAX_ALLOWANCE;
}

static __always_inline void switch_out(struct watched_thread *watched,
				       const struct task_struct *task, enum run_state run_state,
				       uint64_t now)
{
	uint64_t ran;

	catch_up(watched, task);
	if (UNLIKELY(watched->unseen))
		send_unseen(watched);
	watched->cpu_time = task->se.sum_exec_runtime;
	ran = now > change_time(watched->change) ? now - change_time(watched->change) : 0;
	earn_allowance(watched, ran);
	if (UNLIKELY(watched->due_fault) && run_state != STATE_RUNNABLE)
		send_due_fault(watched, 0, 0);
	watched->ran = ran;
	if (run_state == STATE_RUNNABLE) {
		begin_runnable(watched, task, now);
		return;
	}
	begin_blocked(watched, change_at(now, run_state));
	/*
	 * The atomic is a full barrier. A waker on another CPU must see all of the above once it
	 * sees the change, and a sweep must see the change before is_queued is read here.
	 */
	__sync_lock_test_and_set(&watched->change, change_at(now, run_state));
	if (!watched->copied)
		queue_for_sweep(watched, task->pid);
}

SEC("tp_btf/sched_switch")
int on_switch(const uint64_t *context)
{
	const bool was_preempted = context[0];
	const struct task_struct *previous = (const struct task_struct *)context[1];
	const struct task_struct *next = (const struct task_struct *)context[2];
	const uint32_t previous_state = was_preempted ? 0 : context[3];
	struct watched_thread *watched = find_watched(previous);
	uint64_t now = 0;

	note_switch(previous, next);
	if (watched)
		switch_out(watched, previous, state_off_cpu(previous, previous_state),
			   now = bpf_ktime_get_ns());
	watched = find_watched(next);
	if (watched)
		switch_in(watched, previous, next, now ? now : bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_waking")
int on_waking(const uint64_t *context)
{
	const struct task_struct *task = (const struct task_struct *)context[0];
	struct watched_thread *watched = find_watched(task);
	uint64_t change, now;

	if (!watched)
		return 0;
	change = READ_ONCE(watched->change);
	now = bpf_ktime_get_ns();
	if (!state_is_blocked(change_state(change))) {
		watched->woken_early = now;
		return 0;
	}
	now = now > change_time(change) ? now : change_time(change);
	begin_runnable(watched, task, now);
	if (end_blocked(watched, task, change, now))
		send_blocked(watched, change, address_of(context));
	watched->ran = 0;
	return 0;
}

/* The thread's last switch comes too late for a wait that has no record yet. */
SEC("raw_tp/sched_process_exit")
int unwatch_thread(const void *context)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	struct watched_thread *watched = watching.threshold ? find_watched(task) : NULL;

	if (watched) {
		catch_up(watched, task);
		if (watched->unseen)
			send_unseen(watched);
	}
	return unwatch(task->pid);
}

static long read_mapped_file(struct task_struct *task, const struct vm_area_struct *area,
			     uint64_t *file)
{
	*file = address_of(area->vm_file);
	return 0;
}

SEC("perf_event")
int on_major_fault(const struct perf_context *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct watched_thread *watched = find_watched(task);
	uint64_t file = 0;

	if (!watched || !watched->due_fault)
		return 0;
	bpf_find_vma(task, context->address, read_mapped_file, &file, 0);
	return send_due_fault(watched, file, context->address);
}
