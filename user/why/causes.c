/*
 * An inquiry covers one thread. It cuts the thread's episodes to the time being explained, which
 * gives shares, and groups those that are alike. Each group becomes a finding, and the thread that
 * caused most of it gets an inquiry of its own over the same time.
 */
#include "why/causes.h"

#include <sys/param.h>

#include "why/own_frames.h"
#include "why/shares.h"

#define MAX_GROUPS 64
#define MAX_PLACES 64
/* A culprit that caused at least 1/20 of the time is followed, through its longest waits. */
#define FOLLOWED_DIVISOR 20
#define MAX_EPISODES_EXAMINED 4000000 /* in following one culprit */

/* The shares of one finding. */
struct group {
	struct finding finding;
	share_vector shares;
	const struct thread_evidence *thread; /* that waited; of a request's, the first */
};

/* One thread over some windows, and the threads whose waits led to it. */
struct inquiry {
	const struct evidence *evidence;
	const struct thread_evidence *thread;
	const struct inquiry *waiter;
	size_t depth;
	VECTOR(struct group) groups;
	struct finding running;
	uint64_t sample_period;
	uint64_t examined; /* episodes */
};

/* ---- Gathering ---- */

/*
 * Faults come from all over a function. A wait with no stack may have been anywhere else. One call
 * can wait in two ways, as pthread_cond_wait does for its condition and then for its mutex.
 */
static bool is_alike(const struct situation *a, const struct situation *b)
{
	if (a == b)
		return true;
	if (a->cause != b->cause || a->call != b->call || a->detail != b->detail)
		return false;
	if (a->stack && b->stack)
		return a->stack == b->stack ||
		       (stacks_share_place(a->stack, b->stack, a->cause != CAUSE_FAULT) &&
			(!situation_is_futex(a) ||
			 a->stack->frames[0]->offset == b->stack->frames[0]->offset));
	return a->cause == CAUSE_FAULT || (!a->stack && !b->stack && a->address == b->address);
}

/* Past MAX_GROUPS, all other blocked time goes to one more, which has no situation. */
static struct group *find_group(struct inquiry *inquiry, const struct situation *situation)
{
	const bool has_room =
		inquiry->groups.count < MAX_GROUPS || cause_is_runnable(situation->cause);
	struct group *rest = NULL;

	vector_for_each(group, &inquiry->groups) {
		if (!group->finding.situation)
			rest = group;
		else if (is_alike(group->finding.situation, situation))
			return group;
	}
	if (rest && !has_room)
		return rest;
	vector_push(&inquiry->groups, (struct group){ { has_room ? situation->cause : CAUSE_OTHER,
							.situation = has_room ? situation : NULL },
						      .thread = inquiry->thread });
	return &inquiry->groups.items[inquiry->groups.count - 1];
}

static void add_share(struct inquiry *inquiry, struct share share, uint64_t count)
{
	const struct situation *situation = share.episode->situation;
	struct group *group = find_group(inquiry, situation);

	group->finding.time += share.time;
	group->finding.count += count;
	if (!group->finding.situation)
		return;
	if (!group->finding.situation->stack)
		group->finding.situation = situation;
	vector_push(&group->shares, share);
}

/* That of the longest wait with the group's typical stack. */
static void choose_situation(struct group *group)
{
	stack_tally stacks = { 0 };
	const struct call_stack *typical;
	uint64_t longest = 0;

	vector_for_each(share, &group->shares) {
		if (share->episode->situation->stack)
			stack_tally_add(&stacks, share->episode->situation->stack, share->time);
	}
	typical = stack_tally_finish(&stacks);
	vector_for_each(share, &group->shares) {
		if (share->episode->situation->stack == typical && share->time >= longest) {
			group->finding.situation = share->episode->situation;
			longest = share->time;
		}
	}
}

static void add_sample(struct inquiry *inquiry, const struct episode *sample)
{
	const struct call_stack *stack = sample->situation->stack;
	struct finding *running = &inquiry->running;
	struct hot_place *place = NULL;

	running->count++;
	inquiry->sample_period = sample->duration;
	vector_for_each(each, &running->places) {
		if (!place && stacks_share_function(each->stack, stack))
			place = each;
	}
	if (!place && (!stack || running->places.count == MAX_PLACES))
		return;
	if (!place) {
		vector_push(&running->places, (struct hot_place){ stack });
		place = &running->places.items[running->places.count - 1];
	}
	place->count++;
	stack_tally_add(&place->stacks, stack, 1);
}

static void gather(struct inquiry *inquiry, const struct share *within)
{
	const struct episode *end;

	for (const struct episode *episode = episodes_near(inquiry->thread, within->window, &end);
	     episode != end; episode++) {
		const struct window overlap = window_overlap(episode->window, within->window);
		const uint64_t length = window_length(episode->window),
			       part = window_length(overlap);

		inquiry->examined++;
		/* Short waits that are summed across a span's edge may all have been outside it. */
		if (!inquiry->depth && episode->count > 1 && part < length)
			continue;
		if (episode->kind == RECORD_SAMPLE && overlap.start == overlap.end)
			add_sample(inquiry, episode);
		else if (part)
			add_share(inquiry,
				  (struct share){
					  episode, episode->by ? episode->by : episode->holder,
					  overlap,
					  scale(scale(episode->duration, part, length),
						within->time, window_length(within->window)) },
				  MAX(scale(episode->count, part, length), 1));
	}
}

/* For a span with no times, or a thread that is known to have run. */
static void gather_samples(struct inquiry *inquiry, struct window window)
{
	const struct episode *end;

	for (const struct episode *episode = episodes_near(inquiry->thread, window, &end);
	     episode != end && episode->window.end <= window.end; episode++) {
		if (episode->kind == RECORD_SAMPLE)
			add_sample(inquiry, episode);
	}
}

/* ---- Blame ---- */

static int compare_by_culprit_then_time(const void *left, const void *right)
{
	const struct share *a = left, *b = right;

	return shares_compare_culprits(a, b) ?: compare_numbers(b->time, a->time);
}

/*
 * Leaves only the shares of the culprit with the most time, the largest first. That may be nobody,
 * unless somebody ended the last of them: a read that a timer keeps interrupting still has a
 * writer.
 */
static void choose_culprit(struct group *group)
{
	struct share *shares = group->shares.items;
	const bool needs_somebody =
		group->shares.count && shares[group->shares.count - 1].culprit &&
		group->finding.cause != CAUSE_LOCK && !cause_is_runnable(group->finding.cause);
	size_t best = 0, best_count = 0;

	vector_sort(&group->shares, compare_by_culprit_then_time);
	for (size_t first = 0, end; first < group->shares.count; first = end) {
		uint64_t time = 0;

		for (end = first; end < group->shares.count &&
				  !shares_compare_culprits(&shares[first], &shares[end]);
		     end++)
			time += shares[end].time - scale(shares[end].time,
							 shares[end].episode->others_share,
							 WHOLE_EPISODE);
		if (time > group->finding.time_by && (shares[first].culprit || !needs_somebody)) {
			group->finding.time_by = time;
			best = first;
			best_count = end - first;
		}
	}
	group->shares.count = best_count && shares[best].culprit ? best_count : 0;
	if (!group->shares.count)
		return;
	memmove(shares, shares + best, best_count * sizeof(*shares));
	group->finding.by = shares->culprit;
	group->finding.is_holder = shares->episode->holder;
	vector_for_each(share, &group->shares)
		group->finding.has_namesakes |=
			share->culprit->thread.pid != shares->culprit->thread.pid ||
			(cause_is_runnable(group->finding.cause) && !share->culprit->thread.pid);
}

static finding_vector follow(const struct inquiry *waiter, const struct group *group);

static void blame(struct inquiry *inquiry, struct group *group, uint64_t total)
{
	/* Waits too short to have records have no shares. */
	if (!group->thread)
		return;
	inquiry->thread = group->thread;
	choose_situation(group);
	if (group->finding.cause == CAUSE_LOCK)
		shares_join_resumed(&group->shares, inquiry->thread);
	shares_split_by_holder(&group->shares, inquiry->evidence, inquiry->thread);
	choose_culprit(group);
	group->finding.time_by = MIN(group->finding.time_by, group->finding.time);
	if (group->finding.by && inquiry->depth < MAX_BLAME_DEPTH &&
	    group->finding.time >= total / FOLLOWED_DIVISOR)
		group->finding.findings = follow(inquiry, group);
}

/* ---- Findings ---- */

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return compare_numbers(b->time, a->time) ?: compare_numbers(a->cause, b->cause);
}

static int compare_places(const void *left, const void *right)
{
	return compare_numbers(((const struct hot_place *)right)->count,
			       ((const struct hot_place *)left)->count);
}

static void add_finding(finding_vector *findings, struct finding finding)
{
	if (finding.time) {
		vector_push(findings, finding);
	} else {
		findings_free(&finding.findings);
		vector_free(&finding.places);
	}
}

/* `rest` has the time that is in no group, apart from running. Its blocked time is short waits. */
static finding_vector conclude(struct inquiry *inquiry, uint64_t total, struct time_split rest)
{
	finding_vector findings = { 0 };
	uint64_t unknown = rest.unknown;

	vector_for_each(group, &inquiry->groups) {
		blame(inquiry, group, total);
		add_finding(&findings, group->finding);
		vector_free(&group->shares);
	}
	vector_free(&inquiry->groups);
	vector_for_each(place, &inquiry->running.places)
		place->stack = stack_tally_finish(&place->stacks);
	vector_sort(&inquiry->running.places, compare_places);
	/* With no running time to put them under, the samples are all that is known of the rest. */
	if (!inquiry->running.time) {
		inquiry->running.cause = CAUSE_UNKNOWN;
		inquiry->running.time = unknown;
		unknown = 0;
	}
	add_finding(&findings, inquiry->running);
	add_finding(&findings, (struct finding){ CAUSE_OTHER, rest.blocked });
	add_finding(&findings, (struct finding){ CAUSE_QUEUED, rest.queued });
	add_finding(&findings, (struct finding){ CAUSE_UNKNOWN, unknown });
	vector_sort(&findings, compare_findings);
	return findings;
}

/* Cuts the times of the runnable groups, or of the others, to fit `limit`. Returns the rest. */
static uint64_t fit_groups(const struct inquiry *inquiry, bool are_runnable, uint64_t limit)
{
	uint64_t sum = 0, left = limit;

	vector_for_each(group, &inquiry->groups)
		sum += cause_is_runnable(group->finding.cause) == are_runnable ? group->finding.time
									       : 0;
	vector_for_each(group, &inquiry->groups) {
		if (cause_is_runnable(group->finding.cause) != are_runnable)
			continue;
		group->finding.time = MIN(scale(group->finding.time, limit, sum), left);
		left -= group->finding.time;
	}
	return left;
}

static bool is_waiter(const struct inquiry *inquiry, const struct thread_evidence *thread)
{
	return inquiry && (inquiry->thread == thread || is_waiter(inquiry->waiter, thread));
}

/* A culprit has no times for these windows, so it counts as running only as far as samples show. */
static finding_vector follow(const struct inquiry *waiter, const struct group *group)
{
	struct inquiry inquiry = { waiter->evidence,
				   evidence_find(waiter->evidence, waiter->thread->key.source,
						 &group->finding.by->thread),
				   waiter, waiter->depth + 1 };
	const bool had_cpu = cause_is_runnable(group->finding.cause);
	const uint64_t total = group->finding.time_by;
	uint64_t left;

	if (!inquiry.thread || is_waiter(waiter, inquiry.thread))
		return (finding_vector){ 0 };
	vector_for_each(share, &group->shares) {
		if (had_cpu)
			gather_samples(&inquiry, share->window);
		else if (inquiry.examined < MAX_EPISODES_EXAMINED)
			gather(&inquiry, share);
	}
	left = fit_groups(&inquiry, true, fit_groups(&inquiry, false, total));
	inquiry.running.time =
		had_cpu ? left : MIN(left, (inquiry.running.count + 1) * inquiry.sample_period);
	return conclude(&inquiry, total,
			(struct time_split){ .unknown = left - inquiry.running.time });
}

/* Whether the thread's waits from the start of the window may be missing from the trace. */
static bool may_lack_waits(const struct inquiry *inquiry, const struct subject *subject,
			   struct window window)
{
	const struct record_totals *waits =
		&subject->source->facts->summary.kernel.of[SOURCE_WAITS];
	const struct thread_evidence *thread = inquiry->thread;

	return waits->lost || inquiry->evidence->left_out ||
	       (inquiry->evidence->is_live && window.start < inquiry->evidence->complete_from) ||
	       (waits->overwritten && (!thread || !thread->episodes.count ||
				       thread->episodes.items[0].window.end > window.start));
}

static void add_short_runqueue_waits(struct inquiry *inquiry, uint64_t time)
{
	vector_for_each(group, &inquiry->groups) {
		if (group->finding.cause == CAUSE_RUNQUEUE) {
			group->finding.time += time;
			return;
		}
	}
	vector_push(&inquiry->groups, (struct group){ { CAUSE_RUNQUEUE, time } });
}

/* The runnable and blocked time that the thread's records put in the window. */
static struct time_split sum_waits(const struct thread_evidence *thread, struct window window)
{
	const struct episode *end;
	struct time_split sum = { 0 };

	for (const struct episode *each = episodes_near(thread, window, &end); each != end;
	     each++) {
		const uint64_t length = window_length(each->window),
			       part = window_length(window_overlap(each->window, window));

		if (each->kind != RECORD_SAMPLE && each->situation->cause != CAUSE_CPU &&
		    (each->count == 1 || part == length))
			*(cause_is_runnable(each->situation->cause) ? &sum.runnable
								    : &sum.blocked) +=
				scale(each->duration, part, length);
	}
	return sum;
}

/*
 * Splits the part of a stint that counts for its subject, which is less than all of it if two
 * threads worked on a request at once. The split is exact only for the whole stint. For a part, the
 * waits with records are placed by their times, and any other waiting is unknown, as it could be in
 * either.
 */
static struct time_split split_counted(const struct thread_evidence *thread,
				       const struct stint *stint)
{
	const uint64_t length = window_length(stint->counted);
	const struct time_split *whole = &stint->split;
	struct time_split all, part, least;
	uint64_t unplaced;

	if (length > window_length(stint->window))
		return (struct time_split){ .unknown = length };
	least = time_split_narrow(*whole, length);
	if (!thread || whole->unknown || !least.unknown)
		return least;
	all = sum_waits(thread, stint->window);
	part = sum_waits(thread, stint->counted);
	unplaced = whole->blocked - MIN(whole->blocked, all.blocked) + whole->runnable -
		   MIN(whole->runnable, all.runnable);
	part.blocked = MIN(part.blocked, length);
	part.runnable = MIN(part.runnable, length - part.blocked);
	part.unknown = MIN(unplaced, length - time_split_known(&part));
	part.running = length - time_split_known(&part) - part.unknown;
	return part.unknown < least.unknown ? part : least;
}

finding_vector findings_of(const struct evidence *evidence, const struct subject *subject,
			   struct time_split *split)
{
	struct inquiry inquiry = { evidence };
	struct time_split rest;
	bool may_lack = false;

	*split = subject->between;
	vector_for_each(stint, &subject->stints) {
		const struct window known = subject->is_keyed
						    ? window_overlap(stint->known, stint->counted)
						    : stint->known;
		struct time_split part;

		inquiry.thread = evidence_find(evidence, subject->source->index, &stint->thread);
		part = split_counted(inquiry.thread, stint);
		time_split_add(split, &part);
		may_lack |= may_lack_waits(&inquiry, subject, known);
		if (inquiry.thread && window_length(known))
			gather(&inquiry,
			       &(struct share){ .window = known, .time = window_length(known) });
		else if (inquiry.thread)
			gather_samples(&inquiry, stint->counted);
	}
	inquiry.running.time = split->running;
	rest = (struct time_split){ .blocked = fit_groups(&inquiry, false, split->blocked),
				    .unknown = split->unknown,
				    .queued = split->queued };
	add_short_runqueue_waits(&inquiry, fit_groups(&inquiry, true, split->runnable));
	if (may_lack) {
		rest.unknown += rest.blocked;
		rest.blocked = 0;
	}
	return conclude(&inquiry, window_length(subject->window), rest);
}

void findings_free(finding_vector *findings)
{
	vector_for_each(finding, findings) {
		findings_free(&finding->findings);
		vector_free(&finding->places);
	}
	vector_free(findings);
}
