/* Joins and splits a thread's waits, so that each part has one culprit. */
#pragma once

#include "why/evidence.h"

/* The part of an episode that is within the time being explained. */
struct share {
	const struct episode *episode; /* NULL for the time being explained itself */
	const struct culprit *culprit;
	struct window window;
	uint64_t time; /* less than the window, if that has other things between short waits */
};

typedef VECTOR(struct share) share_vector;

static inline uint64_t scale(uint64_t value, uint64_t part, uint64_t whole)
{
	return part >= whole ? value : (uint64_t)((unsigned __int128)value * part / whole);
}

/* Processes that are not traced count by name, as a build's many compilers are one culprit. */
int shares_compare_culprits(const struct share *a, const struct share *b);
/*
 * A wait for a lock that is interrupted or times out, and is taken up again as PostgreSQL's are,
 * has the later culprit.
 */
void shares_join_resumed(share_vector *shares, const struct thread_evidence *thread);
/*
 * A mutex can change hands during a wait, and then its waker is only its last holder. Whoever woke
 * an earlier waiter held it up to then.
 */
void shares_split_by_holder(share_vector *shares, const struct evidence *evidence,
			    const struct thread_evidence *thread);
