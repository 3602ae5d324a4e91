/* SPDX-License-Identifier: (MIT OR GPL-2.0) */
/*
 * Adds up a thread's short waits, by their place. The wait that fills a sum gets a record for all
 * of it. Waits from different callers can share a sum, but each is as likely to fill it as it is
 * long, so over many records each caller gets its own time.
 */
#pragma once

#include "watching.h"

#define RANDOM_BITS 10

static __always_inline struct wait_sum *sum_at(struct watched_thread *watched, uint64_t index)
{
	KEEP_CHECKS(index);
	return &watched->sums[index < WAIT_SUM_COUNT ? index : 0];
}

static __always_inline struct wait_sum *current_sum(struct watched_thread *watched)
{
	return sum_at(watched, watched->sum_index);
}

static __always_inline uint64_t summed_time(const struct watched_thread *watched,
					    const struct wait_sum *sum)
{
	return sum->ended > watched->boundary ? sum->duration : 0;
}

/* It holds from one to two thresholds, at random, lest it keep step with a loop in the program. */
static __always_inline bool is_full(const struct wait_sum *sum, uint64_t time)
{
	const uint64_t random = (uint32_t)sum->began * GOLDEN_RATIO_PRIME >> (32 - RANDOM_BITS);

	return time >= watching.threshold + (watching.threshold * random >> RANDOM_BITS);
}

/* Returns whether it is long. A long wait has a record to itself, so it starts the sum anew. */
static __always_inline bool add_wait(const struct watched_thread *watched, struct wait_sum *sum,
				     uint64_t began, uint64_t now)
{
	const uint64_t length = now - began;
	const bool is_long = length >= watching.threshold;

	if (is_long || !summed_time(watched, sum))
		*sum = (struct wait_sum){ sum->place, began, .longest = sum->longest / 2 };
	sum->ended = now;
	sum->duration += length;
	sum->count++;
	sum->longest = length > sum->longest ? length : sum->longest;
	return is_long;
}

/* A long wait goes in a sum of its own, so that the short ones at its place are kept. */
static __always_inline bool add_blocked_wait(struct watched_thread *watched, uint64_t began,
					     uint64_t now)
{
	struct wait_sum *own = current_sum(watched);

	own->last_was_long = now - began >= watching.threshold;
	if (own->last_was_long) {
		/* The place counts as used, or choose_sum would give its sum away first. */
		own->duration = summed_time(watched, own);
		own->ended = now;
		watched->sum_index = LONG_SUM;
	}
	return add_wait(watched, current_sum(watched), began, now);
}

/* A place is a system call's instruction, the stack's depth there, and what it waits on. */
static __always_inline uint64_t hash_place(const struct watched_thread *watched,
					   const struct pt_regs *registers)
{
	const uint64_t awaited = watched->argument * GOLDEN_RATIO_PRIME + watched->other_fd;

	return ((awaited * GOLDEN_RATIO_PRIME + registers->sp) * GOLDEN_RATIO_PRIME) ^
	       registers->INSTRUCTION_FIELD ^ watched->call;
}

/*
 * Returns whether the place has a sum already. If not, it takes over the one unused longest, with
 * the time in it, or a loop over more places than there are sums would never fill any.
 */
static __always_inline bool choose_sum(struct watched_thread *watched, uint64_t place)
{
	uint64_t oldest = 0, least = UINT64_MAX;

#pragma unroll
	for (uint64_t i = 0; i < CALL_SUMS; i++) {
		if (watched->sums[i].place == place) {
			watched->sum_index = i;
			return true;
		}
	}
#pragma unroll
	for (uint64_t i = 0; i < CALL_SUMS; i++) {
		if (watched->sums[i].ended < least) {
			least = watched->sums[i].ended;
			oldest = i;
		}
	}
	watched->sum_index = oldest;
	current_sum(watched)->place = place;
	return false;
}
