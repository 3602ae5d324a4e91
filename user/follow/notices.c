/*
 * The kernel tells of each file that a followed process maps as code. That shows which loads are
 * held, and which came and went between two looks.
 */
#include "follow/followed.h"

/* A notice is sent as mmap begins, and the mapping may take this long to show in /proc. */
#define MAPPING_DELAY (FOLLOWER_TICK / 2)
/* More than the ring holds. They pile up for a process that is not being scanned. */
#define MAX_NOTICES 8192

static bool is_held(const struct followed_process *process, const struct mapping_notice *notice)
{
	return notice->mapper == MAPPER_HELD ||
	       (notice->mapper == MAPPER_LOADER && followed_has_hook(process) &&
		notice->time >= process->hooked_at);
}

static bool is_repeat(const struct mapping_notice *notice, const struct mapping_notice *last)
{
	return notice->pid == last->pid && notice->inode == last->inode &&
	       notice->mapper == last->mapper;
}

void notices_take(struct follower *follower)
{
	struct mapping_notice notice, last = { 0 };

	for (const uint64_t start = clock_now();
	     last.time <= start && lifecycle_next_mapping(&follower->lifecycle, &notice);
	     last = notice) {
		struct followed_process *process = followed_find(follower, (pid_t)notice.pid);

		if (is_repeat(&notice, &last))
			continue;
		if (!process)
			vector_push(&follower->early_notices, notice);
		else if (process->notices.count < MAX_NOTICES)
			vector_push(&process->notices, notice);
		else if (!process->unnoticed_since)
			process->unnoticed_since = notice.time;
	}
}

void notices_adopt(struct follower *follower, struct followed_process *process)
{
	size_t kept = 0;

	vector_for_each(notice, &follower->early_notices) {
		if ((pid_t)notice->pid == process->pid)
			vector_push(&process->notices, *notice);
		else if (clock_now() - notice->time < HOLD_TIMEOUT)
			follower->early_notices.items[kept++] = *notice;
	}
	follower->early_notices.count = kept;
}

static const struct object *object_of(const struct follower *follower,
				      const struct mapping_notice *notice, bool *is_known)
{
	const struct object *object;

	*is_known = file_set_knows(&follower->files, notice->inode, notice->size, &object);
	return object;
}

bool notices_show_hold(const struct follower *follower, const struct followed_process *process,
		       const struct object *object)
{
	bool is_known;

	vector_for_each(notice, &process->notices) {
		if (object_of(follower, notice, &is_known) == object)
			return is_held(process, notice);
	}
	/*
	 * A look can fall inside an exec, whose mappings have no notice and whose hold is to come.
	 */
	if (follower->holder.pid && !process->is_let_go && !object->is_library &&
	    process_runs_file(process->pid, object->fd))
		return true;
	return !follower->lifecycle.sees_mappings && followed_has_hook(process);
}

bool notices_show_doubt(const struct follower *follower, const struct followed_process *process)
{
	bool is_known;

	vector_for_each(notice, &process->notices) {
		const struct object *object = object_of(follower, notice, &is_known);

		if (object && semaphores_are_in_doubt(follower, object))
			return true;
	}
	return false;
}

static bool has_mapping(const struct followed_process *process, uint64_t inode)
{
	vector_for_each(mapping, &process->mappings) {
		if (mapping->inode == inode)
			return true;
	}
	return false;
}

/* Another process may have had it attached, but only after this one had mapped it. */
static bool was_attached_later(const struct follower *follower, const struct object *object,
			       uint64_t time)
{
	return object && object->index < follower->attached_at.count &&
	       follower->attached_at.items[object->index] > time;
}

uint64_t notices_settle(const struct follower *follower, struct followed_process *process,
			uint64_t before, bool is_final)
{
	uint64_t missed_since = 0;
	size_t kept = 0;

	vector_for_each(notice, &process->notices) {
		bool is_known, has_missed;
		const struct object *object = object_of(follower, notice, &is_known);
		const bool is_seen = has_mapping(process, notice->inode);
		const bool was_late = was_attached_later(follower, object, notice->time);
		const uint64_t delay = is_seen || is_final        ? 0
				       : is_held(process, notice) ? SETTLING_TIME
								  : MAPPING_DELAY;

		if (notice->time + delay >= before && !(is_seen && was_late)) {
			process->notices.items[kept++] = *notice;
			continue;
		}
		has_missed = was_late ||
			     (!is_seen &&
			      (!is_known || (object && semaphores_are_in_doubt(follower, object))));
		if (has_missed && !missed_since && !is_held(process, notice))
			missed_since = notice->time;
	}
	process->notices.count = kept;
	missed_since = missed_since ? missed_since : process->unnoticed_since;
	process->unnoticed_since = 0;
	return missed_since;
}
