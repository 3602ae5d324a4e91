/*
 * Sets aside a process that would keep the tracer waiting. What is attached goes on recording, but
 * the files that it maps meanwhile are not seen, so that time is a gap.
 */
#include "follow/followed.h"
#include "helper/call.h"

static const char kept_waiting[] = "the process could not be examined without a long wait";

struct look_start stalls_begin(const struct followed_process *process)
{
	return (struct look_start){ helper_call_timeouts(), process ? process->known_until : 0 };
}

bool stalls_check(const struct follower *follower, struct followed_process *process,
		  struct look_start start)
{
	struct error error;

	if (helper_call_timeouts() == start.given_up)
		return false;
	if (process && process->stalled_since)
		return true;
	if (!process) {
		emit(follower, gap, 0, clock_now(), kept_waiting);
		return true;
	}
	process->stalled_since = start.known_until;
	error_describe(
		&error,
		"process %d cannot be examined without a long wait, as when a FUSE server does not answer it; files that it loads are not traced until that ends",
		process->pid);
	follower_warn(follower, &error);
	emit(follower, gap, process->pid, process->stalled_since, kept_waiting);
	return true;
}

void stalls_finish(struct follower *follower, struct followed_process *process)
{
	uint64_t *since = process ? &process->stalled_since : &follower->left_out_since;

	if (*since)
		emit(follower, gap, process ? process->pid : 0, *since, kept_waiting);
	*since = 0;
}

/* Once it answers, every file is taken as new, since any step for one may have been skipped. */
void stalls_retry(struct follower *follower, struct followed_process *process)
{
	const struct look_start start = stalls_begin(process);

	followed_scan_and_warn(follower, process, LOOK_LATER);
	/* While no link can be made, each try would only be another warning and another gap. */
	if (stalls_check(follower, process, start) || helper_call_is_refused(SUBJECT_LINKS))
		return;
	mappings_free(&process->mappings);
	followed_scan_and_warn(follower, process, LOOK_LATER);
	if (!stalls_check(follower, process, start))
		stalls_finish(follower, process);
}
