/*
 * Tells of processes that run a copy of their code, where the kernel neither sets nor knows a
 * probe.
 */
#include <sys/wait.h>

#include "follow/followed.h"

static const char code_moved[] = "some of its code is no longer mapped from its file";

void moved_code_check(struct follower *follower, struct followed_process *process)
{
	const struct follower_events *events = &follower->options.events;
	const struct site *site;
	struct error error;

	if (!process->has_unchecked_mappings || process->moved_since)
		return;
	process->has_unchecked_mappings = false;
	site = file_set_find_unmapped(&follower->files, &process->mappings, events->is_on,
				      events->context);
	if (!site)
		return;
	error_describe(
		&error,
		"process %d no longer has %s mapped from %s, as when code is moved to huge pages, so its hits are not seen; restart the program without that",
		process->pid, site->tracepoint->full_name, site->object->path);
	follower_warn(follower, &error);
	emit(follower, gap, process->pid, process->known_until, code_moved);
	process->moved_since = clock_now();
}

void moved_code_finish(struct follower *follower, struct followed_process *process)
{
	if (process->moved_since)
		emit(follower, gap, process->pid, process->moved_since, code_moved);
	else
		moved_code_check(follower, process);
	process->moved_since = 0;
}

void moved_code_explain_death(const struct follower *follower, pid_t pid, int status)
{
	struct error error;

	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGTRAP)
		return;
	error_describe(
		&error,
		"process %d died of SIGTRAP, likely because it copied its own code, as onto huge pages, and a probe's breakpoint with it; turn that off, or select nothing in that code",
		pid);
	follower_warn(follower, &error);
}
