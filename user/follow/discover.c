/*
 * Finds the processes that `attach` starts with: a pid, its descendants, or those that run a file.
 */
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "follow/followed.h"
#include "helper/untrusted.h"
#include "os/file.h"

/* The pidfd shows that the pid was still the same process's when the kernel's set took it. */
static int enrol(struct follower *follower, pid_t pid, struct error *error)
{
	struct pollfd ended = { pidfd_open(pid, 0), POLLIN };
	int result = ended.fd < 0 ? -ESRCH : lifecycle_add(&follower->lifecycle, pid);
	const struct followed_process *process;

	if (!result && (poll(&ended, 1, 0) > 0 || !process_live_thread(pid))) {
		lifecycle_remove(&follower->lifecycle, pid);
		result = -ESRCH;
	}
	file_close(&ended.fd);
	if (result == -ESRCH)
		return error_set(error, result,
				 "process %d has exited; start it with `tracenote run`", pid);
	if (result)
		return error_set(error, result,
				 "cannot trace more than %d processes; trace part of the tree",
				 MAX_PROCESSES);
	process = followed_add(follower, pid, clock_now());
	if (follower->has_been_ready)
		emit(follower, started, pid, process->command);
	return 0;
}

static bool belongs(const struct follower *follower, pid_t pid)
{
	return (follower->exe >= 0 && process_runs_file(pid, follower->exe)) ||
	       (follower->options.scope.follows &&
		followed_find(follower, (pid_t)process_status_field(pid, "PPid")));
}

/* The kernel adds what is forked from here on. This repeats until no older process is left out. */
static int enrol_others(struct follower *follower, struct error *error)
{
	const struct look_start start = stalls_begin(NULL);
	int result = 0;

	for (bool grew = true; grew && !result;) {
		pid_vector pids = { 0 };

		grew = false;
		processes_list(&pids);
		for (size_t i = 0; !result && i < pids.count; i++) {
			const pid_t pid = pids.items[i];
			struct process_state known;

			if (pid == getpid() || followed_find(follower, pid) ||
			    !belongs(follower, pid))
				continue;
			grew |= !lifecycle_get(&follower->lifecycle, pid, &known) &&
				process_live_thread(pid);
			result = enrol(follower, pid, error);
			result = result == -ESRCH ? 0 : result;
		}
		vector_free(&pids);
	}
	if (helper_call_timeouts() != start.given_up && !follower->left_out_since) {
		follower->left_out_since = clock_now();
		stalls_check(follower, NULL, start);
	}
	follower->next_enrolment =
		helper_call_timeouts() == start.given_up ? 0 : clock_now() + SECOND;
	return result;
}

void follower_retry_enrolment(struct follower *follower)
{
	struct error error;

	if (follower->next_enrolment && clock_now() >= follower->next_enrolment &&
	    enrol_others(follower, &error))
		follower_warn(follower, &error);
	if (!follower->next_enrolment)
		stalls_finish(follower, NULL);
}

/* The file is attached before any process runs it, so none of its own hits are missed. */
static int watch_exe(struct follower *follower, const char *path, struct error *error)
{
	struct mapped_object exe = { 0 };
	struct stat status;
	int result;

	follower->exe = open_regular_file(path);
	if (follower->exe == -ENOEXEC)
		return error_set(error, -ENOEXEC, "%s is not a regular file; name an executable",
				 path);
	if (untrusted_refusal(follower->exe))
		return error_set(error, follower->exe, "%s %s", path,
				 untrusted_refusal(follower->exe));
	if (follower->exe < 0 || fstat(follower->exe, &status))
		return error_set(error, -ENOENT, "cannot open %s: %s; check the path", path,
				 strerror(-follower->exe));
	result = file_set_load(&follower->files, follower->exe, path, NULL, &exe.object, error);
	if (result && result != -EAGAIN)
		return result;
	if (exe.object && exe.object->is_library)
		return error_set(
			error, -ENOEXEC,
			"%s is a library, which no process runs; give --exe a program that loads it",
			path);
	follower->watched_exe = status;
	follower->lifecycle.shared->exe_size = status.st_size;
	__atomic_store_n(&follower->lifecycle.shared->exe_inode, status.st_ino, __ATOMIC_SEQ_CST);
	if (exe.object)
		emit(follower, mapped, 0, &(mapped_vector){ &exe, 1, 1 });
	return 0;
}

static bool is_same_version(const struct stat *a, const struct stat *b)
{
	return a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* It waits until the new file has stood still for a tick, so as not to read half of one. */
void follower_check_exe(struct follower *follower)
{
	const struct stat before = follower->exe_at_last_tick, *now = &follower->exe_at_last_tick;
	const char *path = follower->options.scope.exe;
	struct error error;

	if (untrusted_stat(path, false, &follower->exe_at_last_tick) ||
	    !is_same_version(&before, now) || is_same_version(&follower->watched_exe, now))
		return;
	follower->watched_exe = *now;
	file_close(&follower->exe);
	if (watch_exe(follower, path, &error) || enrol_others(follower, &error))
		follower_warn(follower, &error);
	/* It is tried again once its file system answers. */
	if (follower->exe == -ETIMEDOUT)
		follower->watched_exe = (struct stat){ 0 };
	emit(follower, gap, 0,
	     (uint64_t)now->st_ctim.tv_sec * SECOND + now->st_ctim.tv_nsec - clock_wall_offset(),
	     "the file given to --exe was replaced");
}

int follower_find_processes(struct follower *follower, struct error *error)
{
	const struct follower_scope *scope = &follower->options.scope;
	int result = scope->exe ? watch_exe(follower, scope->exe, error)
				: enrol(follower, scope->pid, error);

	if (!result && (scope->exe || scope->follows))
		result = enrol_others(follower, error);
	else if (process_live_thread(scope->pid) == scope->pid)
		follower->pid_filter = scope->pid;
	for (struct followed_process *process = follower->processes; !result && process;
	     process = process->hh.next) {
		const struct look_start start = stalls_begin(process);

		follower->files.deadline = clock_now() + SCANNING_TIME;
		emit(follower, started, process->pid, process->command);
		if (process->pid == scope->pid)
			result = followed_scan(follower, process, LOOK_FIRST, error);
		else
			followed_scan_and_warn(follower, process, LOOK_FIRST);
		if (process->pid == scope->pid && !process->mappings.count &&
		    helper_call_timeouts() != start.given_up)
			result = process_explain_wait(process->pid, error);
		else
			stalls_check(follower, process, start);
	}
	follower->has_been_ready = true;
	return result;
}

static bool maps_our_probes(const struct follower *follower, pid_t pid)
{
	mapping_vector mappings = { 0 };
	bool found = false;

	process_read_mappings(pid, &mappings);
	vector_for_each(object, &follower->options.catalog->objects) {
		struct stat status;

		if (component_is_runtime((*object)->sites.items[0]->tracepoint->component) ||
		    fstat((*object)->fd, &status))
			continue;
		vector_for_each(mapping, &mappings)
			found |= mapping->inode == status.st_ino;
	}
	mappings_free(&mappings);
	return found;
}

pid_t follower_find_unfollowed_child(const struct follower *follower)
{
	const struct follower_scope *scope = &follower->options.scope;
	pid_vector pids = { 0 };
	pid_t child = 0;

	if (scope->pid && !scope->follows)
		process_children(scope->pid, &pids);
	for (size_t i = 0; !child && i < pids.count; i++)
		child = pids.items[i] != getpid() && maps_our_probes(follower, pids.items[i])
				? pids.items[i]
				: 0;
	vector_free(&pids);
	return child;
}
