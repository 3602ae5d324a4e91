#include "follow/moved_code.h"

#include <sys/wait.h>

static const char gap_cause[] = "some of its code is no longer mapped from its file";

void moved_code_check(struct moved_code *moved, const mapping_vector *mappings, uint64_t since)
{
	const struct follower_events *events = &moved->options->events;
	const struct site *site;
	struct error error;

	if (!moved->needs_check || moved->found_at)
		return;
	moved->needs_check = false;
	site = file_set_find_unmapped(moved->files, mappings, events->is_on, events->context);
	if (!site)
		return;
	error_describe(
		&error,
		"process %d no longer has %s mapped from %s, as when code is moved to huge pages, so its hits are not seen; restart the program without that",
		moved->pid, site->tracepoint->full_name, site->object->path);
	follower_emit(moved->options, warn, error.text);
	follower_emit(moved->options, gap, moved->pid, since, gap_cause);
	moved->found_at = clock_now();
}

void moved_code_finish(struct moved_code *moved, const mapping_vector *mappings, uint64_t since)
{
	if (moved->found_at)
		follower_emit(moved->options, gap, moved->pid, moved->found_at, gap_cause);
	else
		moved_code_check(moved, mappings, since);
	moved->found_at = 0;
}

void moved_code_explain_death(const struct follower_options *options, pid_t pid, int status)
{
	struct error error;

	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGTRAP)
		return;
	error_describe(
		&error,
		"process %d died of SIGTRAP, likely because it copied its own code, as onto huge pages, and a probe's breakpoint with it; turn that off, or select nothing in that code",
		pid);
	follower_emit(options, warn, error.text);
}
