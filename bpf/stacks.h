/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/*
 * Copies what the tracer needs to tell where a hit came from: one return address for a caller, or
 * the registers and the stack. Nothing here faults a page in, so it never waits for the process.
 */
#pragma once

#include "arguments.h"

/* A register's number is its word in struct pt_regs. */
#ifdef __TARGET_ARCH_x86
#define STACK_POINTER 19
#define FRAME_POINTER 4
#define RED_ZONE_SIZE 128
#else
#define STACK_POINTER 31
#define FRAME_POINTER 29
#define LINK_REGISTER 30
#define RED_ZONE_SIZE 0
#endif

#define MAX_KNOWN_STACK_ENDS 4096
#define SHORT_COPY_SIZE (4 * STACK_PIECE_SIZE)

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_KNOWN_STACK_ENDS);
	__type(key, struct stack_place);
	__type(value, uint64_t);
} stack_ends SEC(".maps");

/* Returns nonzero if the ring is full. It skips a page that is not present, which has no frame. */
__noinline int send_stack_piece(struct thread_state *thread, uint64_t address)
{
	const uint32_t cpu = bpf_get_smp_processor_id();
	void *ring = bpf_map_lookup_elem(&rings, &cpu);
	struct stack_message *piece;
	uint64_t wakeup;

	if (!thread || !ring)
		return -1;
	if (bpf_probe_read_user(thread->body.bytes, 1, (const void *)address))
		return 0;
	wakeup = choose_wakeup(cpu, sizeof(*piece));
	piece = bpf_ringbuf_reserve(ring, sizeof(*piece), 0);
	if (!piece)
		return -1;
	piece->message = thread->message;
	piece->message.time = bpf_ktime_get_ns();
	piece->address = address;
	bpf_probe_read_user(piece->bytes, sizeof(piece->bytes), (const void *)address);
	bpf_ringbuf_submit(piece, wakeup);
	return 0;
}

static __always_inline uint64_t stack_start(uint64_t pointer)
{
	return (pointer - RED_ZONE_SIZE) & -(uint64_t)STACK_PIECE_SIZE;
}

/*
 * The distance from `start` to the end of a stack that the kernel knows of, or STACK_COPY_SIZE. The
 * main thread's ends at mm->start_stack, and any other's just below its thread pointer.
 */
__noinline int measure_own_stack(uint64_t address, uint64_t start, uint64_t pointer)
{
	const struct task_struct *task = (const struct task_struct *)address;
	const uint64_t alternate = BPF_CORE_READ(task, sas_ss_sp),
		       alternate_size = BPF_CORE_READ(task, sas_ss_size);
	uint64_t size = alternate + alternate_size - start;

	if (pointer - alternate >= alternate_size)
		size = (BPF_CORE_READ(task, group_leader) == task
				? BPF_CORE_READ(task, mm, start_stack)
				: read_thread_pointer(task)) -
		       start;
	return size < STACK_COPY_SIZE ? (int)size : STACK_COPY_SIZE;
}

/*
 * Only unwinding can tell where a coroutine's stack ends. Until the tracer has done that, the most
 * is copied, or while the ring is filling up so little that the hits still fit.
 */
__noinline int measure_other_stack(struct thread_state *thread, uint64_t start, uint64_t pointer)
{
	const uint64_t *end;
	void *ring;

	if (!thread)
		return 0;
	end = bpf_map_lookup_elem(&stack_ends, &(struct stack_place){ pointer / STACK_PIECE_SIZE,
								      thread->message.pid });
	if (end)
		return (int)(*end - start);
	thread->message.flags |= HIT_STACK_END_UNKNOWN;
	ring = lookup_by_number(&rings, bpf_get_smp_processor_id());
	return ring && bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >> wake_shift ? SHORT_COPY_SIZE
										: STACK_COPY_SIZE;
}

/* The registers are in the body. Returns nonzero if any of it was lost. */
__noinline int send_stack(struct thread_state *thread)
{
	uint64_t start, size;

	if (!thread)
		return -1;
	start = stack_start(thread->body.words[STACK_POINTER]);
	size = measure_own_stack(bpf_get_current_task(), start, thread->body.words[STACK_POINTER]);
	if (size == STACK_COPY_SIZE)
		size = measure_other_stack(thread, start, thread->body.words[STACK_POINTER]);
	thread->message.kind = MESSAGE_REGISTERS;
	if (send(thread, REGISTER_COUNT * sizeof(uint64_t)))
		return -1;
	thread->message.kind = MESSAGE_STACK;
	for (uint64_t done = 0; done < STACK_COPY_SIZE && done < size; done += STACK_PIECE_SIZE) {
		if (send_stack_piece(thread, start + done))
			return -1;
	}
	return 0;
}

/* 0 if it cannot be read. */
static __always_inline uint64_t read_return_address(struct thread_state *thread,
						    const struct caller_rule *rule,
						    const uint64_t *registers)
{
	const uint64_t stack = READ_ONCE(registers[STACK_POINTER]),
		       frame = READ_ONCE(registers[FRAME_POINTER]);
	uint64_t *word = &thread->body.words[0];

#ifdef LINK_REGISTER
	*word = READ_ONCE(registers[LINK_REGISTER]);
	if (rule->base == CALLER_IN_LINK_REGISTER)
		return *word;
#endif
	if (rule->base == CALLER_UNKNOWN)
		return 0;
	*word = (rule->base == CALLER_FROM_STACK_POINTER ? stack : frame) + rule->offset;
	if (rule->follows) {
		bpf_probe_read_user(word, sizeof(*word), (const void *)*word);
		*word += rule->follow_offset;
	}
	bpf_probe_read_user(word, sizeof(*word), (const void *)*word);
	return *word;
}

/* These messages go before the hit's own, and the hit is lost if any of them is. */
static __noinline void send_origin(struct thread_state *thread, const struct site_config *site,
				   const uint64_t *registers, uint32_t flags)
{
	if (flags & FLAG_CALLER) {
		thread->body.words[0] = read_return_address(thread, &site->caller, registers);
		thread->message.flags |= HIT_HAS_CALLER;
		thread->message.kind = MESSAGE_CALLER;
		thread->has_lost_piece = send(thread, sizeof(uint64_t));
	}
	if (!(flags & FLAG_STACK) || thread->has_lost_piece)
		return;
#pragma unroll
	for (int i = 0; i < REGISTER_COUNT; i++)
		thread->body.words[i] = READ_ONCE(registers[i]);
	thread->message.flags |= HIT_HAS_STACK;
	thread->has_lost_piece = send_stack(thread);
}
