// SPDX-License-Identifier: (MIT OR GPL-2.0)
/*
 * Keeps the set of traced processes as they fork, exec and exit, and tells the tracer of each
 * change.
 */
#include "processes.h"

#define SIGNAL_GROUP_EXIT 4
#define MAX_LOOP_ROUNDS (1 << 23) /* the most that bpf_loop takes */
#define SPIN_LOOPS 32             /* of those, which outlast any patience */

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 512 << 10);
} changes SEC(".maps");

/* The tids that hold_loader is holding, so that the holder can tell our SIGURG from others. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, uint32_t);
	__type(value, uint32_t);
} held SEC(".maps");

static __always_inline void count_missed_change(void)
{
	struct shared_state *state = shared_state();

	if (state)
		__sync_fetch_and_add(&state->missed_changes, 1);
}

static __noinline void report(enum change_kind kind, uint32_t pid, uint32_t other, int32_t status)
{
	struct process_change *change = bpf_ringbuf_reserve(&changes, sizeof(*change), 0);

	if (!change) {
		count_missed_change();
		return;
	}
	*change = (struct process_change){ bpf_ktime_get_ns(), kind, pid, other, status };
	bpf_ringbuf_submit(change, BPF_RB_FORCE_WAKEUP);
}

/* This runs before the child does, so the child's first hit is already ours. */
SEC("raw_tp/sched_process_fork")
int on_fork(const struct bpf_raw_tracepoint_args *context)
{
	const struct task_struct *child = (const struct task_struct *)context->args[1];
	const struct shared_state *state = shared_state();
	const struct process_state *inherited;
	uint32_t parent, pid;

	if (!state || !(state->follows || state->exe_inode) ||
	    BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid))
		return 0;
	parent = process_number(current_task());
	inherited = bpf_map_lookup_elem(&processes, &parent);
	if (!inherited)
		return 0;
	pid = process_number(child);
	if (bpf_map_update_elem(&processes, &pid, inherited, BPF_ANY))
		count_missed_change();
	else
		report(CHANGE_FORKED, pid, parent, 0);
	return 0;
}

/*
 * Device numbers differ between stat and the inode on btrfs and overlayfs, so the size stands in.
 */
static __always_inline bool is_wanted_exe(const struct shared_state *state,
					  const struct linux_binprm *program)
{
	const struct inode *inode = BPF_CORE_READ(program, file, f_inode);

	return state->exe_inode && BPF_CORE_READ(inode, i_ino) == state->exe_inode &&
	       (uint64_t)BPF_CORE_READ(inode, i_size) == state->exe_size;
}

SEC("raw_tp/sched_process_exec")
int on_exec(const struct bpf_raw_tracepoint_args *context)
{
	const struct process_state fresh = { 0 };
	const struct shared_state *state = shared_state();
	const uint32_t pid = process_number(current_task());
	const bool by_leader = (uint32_t)context->args[1] == (uint32_t)bpf_get_current_pid_tgid();
	enum change_kind kind = by_leader ? CHANGE_EXECUTED : CHANGE_THREAD_EXECUTED;
	const struct inode *inode;
	bool is_wanted;

	if (!state || !pid)
		return 0;
	is_wanted = is_wanted_exe(state, (const struct linux_binprm *)context->args[2]);
	if (!is_wanted && !bpf_map_lookup_elem(&processes, &pid))
		return 0;
	if (state->exe_inode && !is_wanted && !state->follows) {
		bpf_map_delete_elem(&processes, &pid);
		kind = CHANGE_LEFT;
	} else if (bpf_map_update_elem(&processes, &pid, &fresh, BPF_ANY)) {
		count_missed_change();
		return 0;
	}
	advance_epoch();
	inode = BPF_CORE_READ((const struct linux_binprm *)context->args[2], file, f_inode);
	report(kind, pid, program_number(BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_size)),
	       0);
	return 0;
}

/* A process is dead when its last thread is, which need not be its first. */
SEC("raw_tp/sched_process_exit")
int on_exit(const void *context)
{
	const struct task_struct *task = current_task();
	const uint32_t pid = process_number(task);
	const bool all_exit = BPF_CORE_READ(task, signal, flags) & SIGNAL_GROUP_EXIT;

	if (!bpf_map_lookup_elem(&processes, &pid))
		return 0;
	if (BPF_CORE_READ(task, signal, live.counter) == 0) {
		/* Two last threads may both see 0, and only one of them can delete. */
		if (bpf_map_delete_elem(&processes, &pid) == 0)
			report(CHANGE_EXITED, pid, 0,
			       all_exit ? BPF_CORE_READ(task, signal, group_exit_code) : 0);
	} else if (!all_exit && !BPF_CORE_READ(task, signal, group_exec_task) &&
		   BPF_CORE_READ(task, pid) == BPF_CORE_READ(task, tgid)) {
		report(CHANGE_LEADER_EXITED, pid, 0, 0);
	}
	return 0;
}

struct spin {
	uint64_t deadline;
	uint32_t tid;
	bool is_over;
};

static long spin_once(uint32_t round, struct spin *spin)
{
	const uint32_t tid = spin->tid;

	if (bpf_map_lookup_elem(&held, &tid) && bpf_ktime_get_ns() < spin->deadline)
		return 0;
	spin->is_over = true;
	return 1;
}

/*
 * A program cannot sleep until it is told, so it spins until the tracer takes the tid out of
 * `held`.
 */
static __noinline void wait_for_tracer(uint32_t pid, uint32_t tid, uint64_t patience)
{
	struct spin spin = { bpf_ktime_get_ns() + patience, tid };

	report(CHANGE_LOADING, pid, tid, 0);
	for (int i = 0; i < SPIN_LOOPS && !spin.is_over; i++)
		bpf_loop(MAX_LOOP_ROUNDS, spin_once, &spin, 0);
	bpf_map_delete_elem(&held, &tid);
}

/*
 * On the dynamic loader's debugger hook, under `run` only. The signal stops the thread for the
 * holder, which swallows it. With no holder it is ignored, as SIGURG is by default. It is
 * sleepable so that a spin does not hold up RCU, which attaching may wait for.
 */
SEC("uprobe.s")
int hold_loader(const void *context)
{
	const struct task_struct *task = current_task();
	const uint32_t pid = process_number(task), tid = task_number((uint64_t)task);
	const bool is_blocked = BPF_CORE_READ(task, blocked.sig[0]) & (1UL << (SIGURG - 1));
	const struct shared_state *state = shared_state();

	if (!state || state->holds_are_over || !bpf_map_lookup_elem(&processes, &pid))
		return 0;
	if (bpf_map_update_elem(&held, &tid, &pid, BPF_ANY))
		report(CHANGE_LOADING, pid, 0, 0);
	else if (is_blocked || bpf_send_signal_thread(SIGURG))
		wait_for_tracer(pid, tid, state->spin_patience);
	return 0;
}

/* Run by the tracer, with a pid, a count_offset and a suspension, to pass on what it missed. */
SEC("raw_tp")
int connect_runtime(const struct bpf_raw_tracepoint_args *context)
{
	const uint32_t pid = context->args[0];
	struct process_state *process = bpf_map_lookup_elem(&processes, &pid);

	if (!process)
		return 0;
	if (context->args[1])
		process->count_offset = (int64_t)context->args[1];
	if (context->args[2] > process->suspension)
		process->suspension = context->args[2];
	advance_epoch();
	return 0;
}
