#include "why/shares.h"

#include <sys/param.h>

#define MAX_SPLIT_SHARES 64
#define SMALLEST_PAGE_SIZE 4096
/* Two waits for one lock count as one if the time between them is under 1/10 of the first. */
#define RESUMED_DIVISOR 10

static int compare_ends(const void *left, const void *right)
{
	return compare_numbers(((const struct share *)left)->window.end,
			       ((const struct share *)right)->window.end);
}

/* Processes that share a mutex may map it at different addresses. */
static bool is_same_mutex(const struct thread_evidence *thread, const struct episode *wait,
			  const struct thread_evidence *other, const struct episode *others_wait)
{
	const uint64_t distance = wait->situation->address - others_wait->situation->address;

	if (other->key.pid == thread->key.pid)
		return !distance;
	return distance % SMALLEST_PAGE_SIZE == 0 &&
	       (others_wait->holder->thread.tid == wait->holder->thread.tid ||
		(wait->by && wait->by->thread.tid == other->key.tid));
}

/* Each time during the share that another thread was woken from a wait for the same mutex. */
static void find_releases(const struct evidence *evidence, const struct thread_evidence *thread,
			  const struct share *share, share_vector *releases)
{
	const struct thread_key *key = &thread->key;

	for (const struct thread_evidence *other = evidence->threads; other;
	     other = other->hh.next) {
		const struct episode *end, *episode = episodes_near(other, share->window, &end);

		if (other == thread || other->key.source != key->source)
			continue;
		for (; episode != end && episode->window.end < share->window.end; episode++) {
			if (episode->by && episode->holder &&
			    is_same_mutex(thread, share->episode, other, episode))
				vector_push(releases, (struct share){ share->episode, episode->by,
								      episode->window });
		}
	}
}

/* The first wait for the same mutex that another thread began during the share, or NULL. */
static const struct episode *find_next_waiter(const struct evidence *evidence,
					      const struct thread_evidence *thread,
					      const struct share *share)
{
	const struct episode *first = NULL;

	for (const struct thread_evidence *other = evidence->threads; other;
	     other = other->hh.next) {
		const struct episode *end, *episode = episodes_near(other, share->window, &end);

		if (other == thread || other->key.source != thread->key.source)
			continue;
		for (; episode != end; episode++) {
			if (episode->holder && episode->window.start > share->window.start &&
			    episode->window.start <
				    (first ? first->window.start : share->window.end) &&
			    is_same_mutex(thread, share->episode, other, episode))
				first = episode;
		}
	}
	return first;
}

/* Takes the part up to `end` off the start of `rest`, and gives it to that culprit. */
static void split_off(share_vector *shares, struct share *rest, int64_t end,
		      const struct culprit *culprit)
{
	struct share part = { rest->episode, culprit, { rest->window.start, end } };

	part.time = scale(rest->time, window_length(part.window), window_length(rest->window));
	rest->window.start = end;
	rest->time -= part.time;
	vector_push(shares, part);
}

void shares_split_by_holder(share_vector *shares, const struct evidence *evidence,
			    const struct thread_evidence *thread)
{
	const size_t count = shares->count;

	for (size_t i = 0; i < count && count <= MAX_SPLIT_SHARES; i++) {
		struct share rest = shares->items[i];
		share_vector releases = { 0 };
		const struct episode *next;

		if (!rest.episode->holder || rest.episode->count != 1)
			continue;
		find_releases(evidence, thread, &rest, &releases);
		vector_sort(&releases, compare_ends);
		vector_for_each(release, &releases)
			split_off(shares, &rest, release->window.end, release->culprit);
		/* A wait that timed out names only the first holder, who has let go by now. */
		if (releases.count && !rest.episode->by && rest.episode->kind == RECORD_WAIT)
			rest.culprit = NULL;
		/* A thread that is woken to take a mutex can lose it, and then waits again. */
		if (rest.episode->by_is_inferred &&
		    (next = find_next_waiter(evidence, thread, &rest))) {
			split_off(shares, &rest, next->window.start, rest.culprit);
			rest.culprit = next->holder;
		}
		shares->items[i] = rest;
		vector_free(&releases);
	}
}

int shares_compare_culprits(const struct share *a, const struct share *b)
{
	if (!a->culprit || !b->culprit)
		return compare_numbers(!a->culprit, !b->culprit);
	if (!a->culprit->thread.tid && !b->culprit->thread.tid)
		return strcmp(a->culprit->thread.name, b->culprit->thread.name);
	return compare_numbers(a->culprit->thread.tid, b->culprit->thread.tid)
		       ?: compare_numbers(a->culprit->thread.pid, b->culprit->thread.pid);
}

/* Less any wait for a CPU, as a busy machine can hold a thread up on its way back to a lock. */
static uint64_t time_between(const struct thread_evidence *thread, const struct share *earlier,
			     const struct share *later)
{
	const struct window between = { earlier->window.end, later->window.start };
	uint64_t left = (uint64_t)between.end - (uint64_t)between.start;
	const struct episode *end;

	for (const struct episode *each = episodes_near(thread, between, &end);
	     each != end && each->window.end <= between.end; each++) {
		if (each->count == 1 && cause_is_runnable(each->situation->cause))
			left -= MIN(left, window_length(window_overlap(each->window, between)));
	}
	return left;
}

void shares_join_resumed(share_vector *shares, const struct thread_evidence *thread)
{
	size_t kept = 0;

	vector_for_each(share, shares) {
		const struct share *earlier = kept ? &shares->items[kept - 1] : NULL;

		if (earlier &&
		    (!earlier->culprit ||
		     (!earlier->episode->by && !shares_compare_culprits(earlier, share))) &&
		    earlier->episode->situation->address == share->episode->situation->address &&
		    time_between(thread, earlier, share) <=
			    window_length(earlier->episode->window) / RESUMED_DIVISOR) {
			share->window.start = earlier->window.start;
			share->time += earlier->time;
			kept--;
		}
		shares->items[kept++] = *share;
	}
	shares->count = kept;
}
