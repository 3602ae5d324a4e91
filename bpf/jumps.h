/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/* Decides whether a probe on one of a function's jumps, or on its entry, is a hit this time. */
#pragma once

#include "stacks.h"

/* A register's number is its word in struct pt_regs. */
#ifdef __TARGET_ARCH_x86
#define PROGRAM_COUNTER 16
#define FLAGS_REGISTER 18
/* At a function's entry or on its way out. */
static __always_inline uint64_t find_return_address(struct thread_state *thread,
						    const uint64_t *registers)
{
	load(thread->body.words, sizeof(uint64_t), READ_ONCE(registers[STACK_POINTER]));
	return thread->body.words[0];
}

/* Packs overflow (bit 11), sign (7), zero (6), parity (2) and carry (0) into bits 4 to 0. */
static __always_inline uint64_t read_condition_flags(const uint64_t *registers)
{
	const uint64_t flags = READ_ONCE(registers[FLAGS_REGISTER]);

	return (flags >> 7 & 16) | (flags >> 4 & 12) | (flags >> 1 & 2) | (flags & 1);
}
#else
#define PROGRAM_COUNTER 32
#define FLAGS_REGISTER 33
#define NZCV_SHIFT 28
#define NZCV_MASK 15
#define ADDRESS_BITS ((1ULL << 48) - 1) /* the others may hold a signature */
static __always_inline uint64_t find_return_address(struct thread_state *thread,
						    const uint64_t *registers)
{
	return READ_ONCE(registers[LINK_REGISTER]) & ADDRESS_BITS;
}

/* N, Z, C and V, in bits 3 to 0. */
static __always_inline uint64_t read_condition_flags(const uint64_t *registers)
{
	return READ_ONCE(registers[FLAGS_REGISTER]) >> NZCV_SHIFT & NZCV_MASK;
}
#endif

static __always_inline bool is_in_parts(uint64_t address, const struct guard *guard,
					const uint64_t *registers)
{
	const uint64_t distance = address - READ_ONCE(registers[PROGRAM_COUNTER]);

	return distance - guard->parts[0].start < guard->parts[0].size ||
	       distance - guard->parts[1].start < guard->parts[1].size;
}

static __noinline bool passes_guard(struct thread_state *thread, const struct site_config *site,
				    const uint64_t *registers)
{
	const struct guard *guard = &site->guard;
	const uint64_t *operand = &thread->body.words[GUARD_OPERAND];
	bool passes = true;

	if (guard->is_off)
		return false;
	if (guard->skips_callers &&
	    is_in_parts(find_return_address(thread, registers) - 1, guard, registers))
		return thread->is_looping = false;
	if (guard->test == GUARD_NONE && !guard->loops)
		return true;
	read_arguments(thread, site, registers);
	if (guard->test == GUARD_NOT_LOOPING) {
		passes = !thread->is_looping;
		thread->is_looping = false;
	} else if (guard->test == GUARD_FLAGS) {
		passes = guard->bits >> read_condition_flags(registers) & 1;
	} else if (guard->test == GUARD_ZERO || guard->test == GUARD_NOT_ZERO) {
		passes = !(*operand & guard->bits) == (guard->test == GUARD_ZERO);
	} else if (guard->test == GUARD_LEAVES) {
		passes = !is_in_parts(*operand, guard, registers);
	}
	if (guard->loops)
		thread->is_looping = passes;
	return passes && !guard->loops;
}
