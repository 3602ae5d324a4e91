/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/* Decides whether a probe on one of a function's jumps, or on its entry, is a hit this time. */
#pragma once

#include "arguments.h"

/* A register's number is its word in struct pt_regs. */
#ifdef __TARGET_ARCH_x86
#define PROGRAM_COUNTER 16
#define FLAGS_REGISTER 18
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
/* N, Z, C and V, in bits 3 to 0. */
static __always_inline uint64_t read_condition_flags(const uint64_t *registers)
{
	return READ_ONCE(registers[FLAGS_REGISTER]) >> NZCV_SHIFT & NZCV_MASK;
}
#endif

static __always_inline bool is_within(uint64_t distance, const struct code_range *range)
{
	return distance - range->start < range->size;
}

static __noinline bool passes_guard(struct thread_state *thread, const struct site_config *site,
				    const uint64_t *registers)
{
	const struct guard *guard = &site->guard;
	const uint64_t *operand = &thread->body.words[GUARD_OPERAND];
	bool passes = true;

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
		const uint64_t distance = *operand - READ_ONCE(registers[PROGRAM_COUNTER]);

		passes = !is_within(distance, &guard->parts[0]) &&
			 !is_within(distance, &guard->parts[1]);
	}
	if (guard->loops)
		thread->is_looping = passes;
	return passes && !guard->loops;
}
