/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/* Threads' states at one moment: for a snap, and as a signal that may end them is delivered. */
#pragma once

#include "watching.h"

#define SIGNAL_BIT(number) (1UL << (((number)-1) % 64))
#define SIGILL 4
#define SIGBUS 7
#define SIGFPE 8
#define SIGCHLD 17
#define SIGWINCH 28
#define FAULT_SIGNALS \
	(SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV))
/* From SIGCHLD to SIGURG, and SIGWINCH. By default they are ignored, or only stop the process. */
#define HARMLESS_SIGNALS ((SIGNAL_BIT(SIGURG + 1) - SIGNAL_BIT(SIGCHLD)) | SIGNAL_BIT(SIGWINCH))
#define SI_KERNEL 0x80
#define STATUS_SIGNAL_MASK 0x7f
#define ARM64_SVC 0xd4000001

/* A virtual machine handles faults all the time, so few of those have their stack copied. */
#define HANDLED_COPY_INTERVAL (SECOND / 100)
#define HANDLED_COPY_BURST (16UL * HANDLED_COPY_INTERVAL)
#define MAX_HANDLED_FAULTS 512

/* The start of the kernel's siginfo, whose layout is part of its interface. */
struct signal_details {
	int32_t number, error, code;
	uint64_t address;
};

struct handled_fault {
	uint64_t address;
	uint64_t instruction;
	uint64_t stack_pointer;
	uint64_t stack_id; /* or 0 */
	uint64_t signal;
};

/* Each thread's latest, as its handler may end the process with another signal. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_HANDLED_FAULTS);
	__type(key, uint32_t);
	__type(value, struct handled_fault);
} handled_faults SEC(".maps");

uint64_t next_handled_copy;
/* Too large for a stack. Only the tracer's one thread runs the program that uses it. */
struct listed_thread listed;

/* The thread's times up to now, and how long it has been in its state. */
static __always_inline void add_times(struct state_message *out,
				      const struct watched_thread *watched)
{
	const uint64_t change = READ_ONCE(watched->change), now = bpf_ktime_get_ns();

	out->times = watched->times;
	out->activity.message.time = now;
	if (READ_ONCE(watched->change) != change || change_time(change) > now)
		return;
	if (change_state(change) == STATE_RUNNING)
		return;
	out->activity.duration = now - change_time(change);
	if (change_state(change) == STATE_RUNNABLE)
		out->times.runnable += out->activity.duration;
	else
		out->times.blocked += out->activity.duration;
}

static __always_inline void describe_state(struct state_message *out, struct task_struct *task,
					   enum message_kind kind)
{
	const struct pt_regs *registers = (const struct pt_regs *)bpf_task_pt_regs(task);
	const struct watched_thread *watched = watching.threshold ? find_watched(task) : NULL;
	const uint64_t address = address_of(task);

	__builtin_memset(&out->times, 0, sizeof(*out) - sizeof(out->activity));
	out->switches = task->nvcsw + task->nivcsw;
	begin_activity(&out->activity, address, kind);
	out->activity.state = state_of(task);
	out->activity.call = (int32_t)registers->CALL_FIELD;
	out->activity.argument = out->activity.call < 0 ? 0 : registers->FIRST_ARGUMENT_FIELD;
	describe_call(&out->activity, address, watched ? watched->other_fd : -1);
	out->own_number = own_number((const struct task_struct *)address);
	out->stack_pointer = registers->sp;
	if (watched)
		add_times(out, watched);
}

/* Run by the tracer. Writes a struct listed_thread for each traced thread. */
SEC("iter/task")
int list_threads(const struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	uint64_t address;

	if (!task || (task->flags & PF_EXITING))
		return 0;
	address = address_of(task);
	if (!is_traced(process_number((const struct task_struct *)address)))
		return 0;
	describe_state(&listed.state, task, MESSAGE_SIGNAL);
	read_registers(&listed.registers, address, address_of((void *)bpf_task_pt_regs(task)));
	bpf_seq_write(context->meta->seq, &listed, sizeof(listed));
	return 0;
}

__noinline int remember_fault(uint32_t pid, uint32_t number, uint64_t address)
{
	const uint64_t now = bpf_ktime_get_ns();
	const uint32_t tid = task_number(bpf_get_current_task());
	struct handled_fault fault = { address, user_registers()->INSTRUCTION_FIELD,
				       user_registers()->sp, .signal = number };

	if (next_handled_copy + HANDLED_COPY_BURST < now)
		next_handled_copy = now - HANDLED_COPY_BURST;
	if (next_handled_copy <= now) {
		next_handled_copy += HANDLED_COPY_INTERVAL;
		fault.stack_id = send_own_stack(pid, tid, now, STACK_FOR_EVENT) ? now : 0;
	}
	bpf_map_update_elem(&handled_faults, &tid, &fault, BPF_ANY);
	return 0;
}

/* The fault that the thread is still handling, or has just returned to. NULL if there is none. */
static __always_inline const struct handled_fault *find_open_fault(uint32_t tid)
{
	const struct handled_fault *fault = lookup_by_number(&handled_faults, tid);
	const struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *registers = user_registers();

	if (fault && ((task->blocked.sig[0] & SIGNAL_BIT(fault->signal)) ||
		      registers->sp - task->sas_ss_sp < task->sas_ss_size ||
		      (registers->sp == fault->stack_pointer &&
		       registers->INSTRUCTION_FIELD == fault->instruction)))
		return fault;
	return NULL;
}

/* On arm64 a call that a signal has interrupted is already set up to be made again. */
static __always_inline void find_interrupted_call(struct activity_message *out)
{
#ifndef __TARGET_ARCH_x86
	const struct pt_regs *registers = user_registers();
	uint32_t instruction = 0;

	bpf_probe_read_user(&instruction, sizeof(instruction), (const void *)registers->pc);
	if (instruction != ARM64_SVC || out->call >= 0)
		return;
	out->call = (int32_t)registers->regs[8];
	out->argument = registers->regs[0];
	describe_file(&out->file, (uint64_t)file_of(current_task(), out->argument));
#endif
}

/* The thread is about to die. `address` counts only with `is_fault`. */
__noinline int send_signal(uint32_t pid, uint32_t number, int is_fault, uint64_t address)
{
	const uint32_t tid = task_number(bpf_get_current_task());
	const struct handled_fault *earlier =
		is_fault || number == SIGKILL ? NULL : find_open_fault(tid);
	uint64_t stack_id = earlier ? earlier->stack_id : 0;
	struct state_message *sent;

	if (!stack_id) {
		stack_id = bpf_ktime_get_ns();
		send_own_stack(pid, tid, stack_id, STACK_FOR_EVENT);
	}
	sent = bpf_ringbuf_reserve(&activities, sizeof(*sent), 0);
	if (!sent)
		return 0;
	describe_state(sent, bpf_get_current_task_btf(), MESSAGE_SIGNAL);
	find_interrupted_call(&sent->activity);
	sent->activity.stack_id = stack_id;
	if (sent->activity.call >= 0)
		sent->activity.state = STATE_BLOCKED;
	if (sent->activity.call == SYS_FUTEX)
		sent->owner = read_mutex_owner(sent->activity.argument);
	sent->signal = number;
	sent->fault_signal = earlier ? earlier->signal : is_fault ? number : 0;
	sent->fault_address = earlier ? earlier->address : address;
	if (earlier)
		sent->stack_pointer = earlier->stack_pointer;
	submit_activity(sent);
	return 0;
}

/* Once a process is dying, each of its other threads is delivered SIGKILL. */
SEC("raw_tp/signal_deliver")
int on_signal(const struct bpf_raw_tracepoint_args *context)
{
	const struct signal_struct *shared_signals = bpf_get_current_task_btf()->signal;
	const uint32_t number = context->args[0];
	const bool may_be_fault = number < 64 && (SIGNAL_BIT(number) & FAULT_SIGNALS);
	struct signal_details details = { 0 };
	uint64_t handler = 0;
	uint32_t pid;
	bool is_fault;

	if (!signal_is_crash(number == SIGKILL
				     ? shared_signals->group_exit_code & STATUS_SIGNAL_MASK
				     : number) ||
	    (SIGNAL_BIT(number) & HARMLESS_SIGNALS))
		return 0;
	bpf_probe_read_kernel(&handler, sizeof(handler), (const void *)context->args[2]);
	if (handler && !may_be_fault)
		return 0;
	pid = process_number(current_task());
	if (!is_traced(pid))
		return 0;
	bpf_probe_read_kernel(&details, sizeof(details), (const void *)context->args[1]);
	is_fault = may_be_fault && details.code > 0 && details.code != SI_KERNEL;
	if (!handler)
		send_signal(pid, number, is_fault, details.address);
	else if (is_fault)
		remember_fault(pid, number, details.address);
	return 0;
}
