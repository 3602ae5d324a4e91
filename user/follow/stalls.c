#include "follow/stalls.h"

#include "helper/call.h"

static const char gap_cause[] = "the process could not be examined without a long wait";

struct stall_check stalls_begin(uint64_t since)
{
	return (struct stall_check){ helper_call_timeouts(), since };
}

bool stalls_have_timed_out(struct stall_check check)
{
	return helper_call_timeouts() != check.timeouts;
}

bool stalls_check(const struct follower_options *options, struct stall *stall,
		  struct stall_check check)
{
	struct error error;

	if (!stalls_have_timed_out(check))
		return false;
	if (!stall) {
		follower_emit(options, gap, 0, clock_now(), gap_cause);
		return true;
	}
	if (stall->since)
		return true;
	stall->since = check.since;
	error_describe(
		&error,
		"process %d cannot be examined without a long wait, as when a FUSE server does not answer it; files that it loads are not traced until that ends",
		stall->pid);
	follower_emit(options, warn, error.text);
	follower_emit(options, gap, stall->pid, stall->since, gap_cause);
	return true;
}

void stalls_finish(const struct follower_options *options, struct stall *stall)
{
	if (stall->since)
		follower_emit(options, gap, stall->pid, stall->since, gap_cause);
	stall->since = 0;
}
