/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/*
 * What the programs for waits, samples, states and signals share: their ring, and how they describe
 * a thread and copy its stack. None of it sleeps or faults a page in.
 *
 * The tracer loads this object twice. One copy is for snaps and crashes, and the other, made on
 * demand, for waits and samples. They share every map but this ring.
 */
#pragma once

#include "files.h"
#include "stacks.h"

#ifdef __TARGET_ARCH_x86
#define SYS_POLL 7
#define SYS_SENDFILE 40
#define SYS_PPOLL 271
#define SYS_FUTEX 202
#define CALL_FIELD orig_ax
#define FIRST_ARGUMENT_FIELD di
#define SECOND_ARGUMENT_FIELD si
#define INSTRUCTION_FIELD ip
#else
#define SYS_SENDFILE 71
#define SYS_POLL 73 /* there is only ppoll */
#define SYS_PPOLL 73
#define SYS_FUTEX 98
#define CALL_FIELD syscallno
#define FIRST_ARGUMENT_FIELD orig_x0
#define SECOND_ARGUMENT_FIELD regs[1]
#define INSTRUCTION_FIELD pc
#endif

/* From the kernel's headers. */
#define TASK_STOPPED_OR_TRACED 0xc
#define JOBCTL_STOP_PENDING (1UL << 17)
#define JOBCTL_TRAP_STOP (1UL << 19)
#define JOBCTL_TRAP_FREEZE (1UL << 23)
#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000

/* The tracer is woken once the ring is this fraction full. */
#define ACTIVITY_WAKE_DIVISOR 8

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 2048 * KIB);
} activities SEC(".maps");

/* Set in the copy that is for snaps and crashes. Its samples are taken for a snap. */
const volatile bool is_for_snaps;

/* A global function takes a kernel pointer only as a number, and this turns one into that. */
static __always_inline uint64_t address_of(const void *pointer)
{
	uint64_t address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

static __always_inline bool ring_is_fuller_than(uint64_t divisor)
{
	return bpf_ringbuf_query(&activities, BPF_RB_AVAIL_DATA) * divisor >
	       bpf_ringbuf_query(&activities, BPF_RB_RING_SIZE);
}

static __always_inline void submit_activity(void *message)
{
	bpf_ringbuf_submit(message, is_for_snaps || ring_is_fuller_than(ACTIVITY_WAKE_DIVISOR)
					    ? BPF_RB_FORCE_WAKEUP
					    : BPF_RB_NO_WAKEUP);
}

/* `state` is the kernel's word for it. A task that was preempted is runnable whatever that says. */
static __always_inline enum run_state state_off_cpu(const struct task_struct *task, uint32_t state)
{
	if (!state)
		return STATE_RUNNABLE;
	return (state & TASK_STOPPED_OR_TRACED) || (task->jobctl & JOBCTL_TRAP_FREEZE)
		       ? STATE_STOPPED
		       : STATE_BLOCKED;
}

static __always_inline enum run_state state_of(const struct task_struct *task)
{
	return task->on_cpu ? STATE_RUNNING : state_off_cpu(task, task->__state);
}

/* For the current task, which is about to wait for the futex at `address`. */
static __always_inline uint32_t read_mutex_owner(uint64_t address)
{
	struct mutex_head mutex = { 0 };

	bpf_probe_read_user(&mutex, sizeof(mutex), (const void *)address);
	return mutex_owner(&mutex);
}

__noinline int identify_task(struct task_identity *out, uint64_t address)
{
	const struct task_struct *task = (const struct task_struct *)address;

	/* The idle task is 0. */
	if (!out || !BPF_CORE_READ(task, pid))
		return 0;
	out->pid = process_number(task);
	out->tid = is_traced(out->pid) ? task_number(address) : 0;
	if (!out->tid)
		task = BPF_CORE_READ(task, group_leader);
	bpf_core_read_str(out->name, sizeof(out->name), &task->comm);
	return 0;
}

/* Clears all but the file's names, and says whose the message is. */
__noinline int begin_activity(struct activity_message *out, uint64_t address, uint32_t kind)
{
	const struct task_struct *task = (const struct task_struct *)address;

	if (!out)
		return 0;
	__builtin_memset(out, 0, __builtin_offsetof(struct activity_message, file.names));
	out->message.time = bpf_ktime_get_ns();
	out->message.pid = process_number(task);
	out->message.tid = task_number(address);
	out->message.kind = kind;
	out->call = NO_CALL;
	bpf_core_read_str(out->name, sizeof(out->name), &task->comm);
	return 0;
}

/* Adds the file of the message's system call. `other_fd` is as in struct watched_thread. */
__noinline int describe_call(struct activity_message *out, uint64_t address, int other_fd)
{
	const struct task_struct *task = (const struct task_struct *)address;

	if (out && out->call >= 0 && !describe_lookup(&out->file, task))
		describe_file(
			&out->file,
			(uint64_t)file_of(task, other_fd < 0 ? out->argument : (uint64_t)other_fd));
	return 0;
}

__noinline int read_registers(struct user_registers *out, uint64_t task, uint64_t saved)
{
	if (!out)
		return 0;
	bpf_probe_read_kernel(out->words, REGISTER_COUNT * sizeof(uint64_t), (const void *)saved);
	out->stack_start = stack_start(out->words[STACK_POINTER]);
	out->stack_size = measure_own_stack(task, out->stack_start, out->words[STACK_POINTER]);
	return 0;
}

/* Whose stack is sent, and under what number the tracer keeps it. */
struct stack_request {
	uint64_t task;
	uint64_t registers;
	uint64_t id;
	uint32_t pid;
	uint32_t tid;
	uint64_t use; /* an enum stack_use */
	/* send_registers sets these. */
	uint64_t time;
	uint64_t start;
};

/* Returns the stack's size, or 0 if there is no room. Stacks leave half the ring to records. */
__noinline int send_registers(struct stack_request *request, uint32_t kind)
{
	const struct task_struct *task;
	struct registers_message *sent;
	int size;

	if (!request || ring_is_fuller_than(2))
		return 0;
	sent = bpf_ringbuf_reserve(&activities, sizeof(*sent), 0);
	if (!sent)
		return 0;
	request->time = bpf_ktime_get_ns();
	sent->message = (struct message){ request->time, request->tid, request->pid, .kind = kind,
					  .flags = request->use };
	sent->stack_id = request->id;
	task = (const struct task_struct *)request->task;
	sent->key = BPF_CORE_READ(task, pid);
	read_registers(&sent->registers, request->task, request->registers);
	request->start = sent->registers.stack_start;
	size = (int)sent->registers.stack_size;
	bpf_ringbuf_submit(sent, BPF_RB_NO_WAKEUP);
	return size;
}

/* Returns nonzero if the ring is full. It skips a page that is not present, which has no frame. */
__noinline int send_own_piece(const struct stack_request *request, uint64_t offset)
{
	struct stack_message *piece;
	uint8_t byte;

	if (!request || bpf_probe_read_user(&byte, 1, (const void *)(request->start + offset)))
		return 0;
	piece = bpf_ringbuf_reserve(&activities, sizeof(*piece), 0);
	if (!piece)
		return -1;
	piece->message = (struct message){ request->time, request->tid, request->pid,
					   .kind = MESSAGE_STACK, .flags = request->use };
	piece->address = request->start + offset;
	bpf_probe_read_user(piece->bytes, sizeof(piece->bytes), (const void *)piece->address);
	bpf_ringbuf_submit(piece, BPF_RB_NO_WAKEUP);
	return 0;
}

/* Sends the current task's registers and stack. Returns as send_registers does. */
__noinline int send_own_stack(uint32_t pid, uint32_t tid, uint64_t id, enum stack_use use)
{
	struct stack_request request = {
		bpf_get_current_task(), address_of(user_registers()), id, pid, tid, use
	};
	const int size = send_registers(&request, MESSAGE_STACK_START);

	for (int done = 0; done < STACK_COPY_SIZE && done < size; done += STACK_PIECE_SIZE) {
		if (send_own_piece(&request, done))
			break;
	}
	return size;
}
