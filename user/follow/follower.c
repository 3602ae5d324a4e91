/* The set of followed processes, kept in step with the kernel's reports. */
#include "follow/follower.h"

#include "follow/followed.h"
#include "os/file.h"

void follower_warn(const struct follower *follower, const struct error *error)
{
	emit(follower, warn, error->text);
}

struct followed_process *followed_find(const struct follower *follower, pid_t pid)
{
	struct followed_process *process;

	HASH_FIND_INT(follower->processes, &pid, process);
	return process;
}

struct followed_process *followed_add(struct follower *follower, pid_t pid, uint64_t time)
{
	struct followed_process *process = followed_find(follower, pid);

	if (!process) {
		process = memory_zeroed(1, sizeof(*process));
		*process = (struct followed_process){ .pid = pid,
						      .known_until = time,
						      .loader.fd = -1 };
		process->command = process_command(pid);
		HASH_ADD_INT(follower->processes, pid, process);
		notices_adopt(follower, process);
	}
	return process;
}

static void free_process(struct followed_process *process)
{
	mappings_free(&process->mappings);
	vector_free(&process->notices);
	vector_free(&process->doubted);
	file_close(&process->loader.fd);
	free(process->command);
	free(process);
}

static void end_process(struct follower *follower, struct followed_process *process, int status)
{
	followed_leave_program(follower, process, UINT64_MAX);
	moved_code_explain_death(follower, process->pid, status);
	emit(follower, ended, process->pid, status);
	if (follower->hooks)
		attach_set_remove(follower->hooks, process->pid);
	HASH_DEL(follower->processes, process);
	free_process(process);
}

/*
 * A pid filter goes by the first thread, and fails silently once that has exited or been replaced.
 */
static void drop_pid_filter(struct follower *follower, const struct process_change *change,
			    bool has_missed)
{
	mapped_vector all = { 0 };

	if (!follower->pid_filter)
		return;
	follower->pid_filter = 0;
	vector_for_each(object, &follower->options.catalog->objects) {
		if ((*object)->fd >= 0)
			vector_push(&all, (struct mapped_object){ *object });
	}
	if (emit(follower, mapped, 0, &all) && has_missed)
		emit(follower, gap, (pid_t)change->pid, change->time,
		     "the process's first thread ended");
	vector_free(&all);
}

static void inherit(struct followed_process *child, const struct followed_process *parent)
{
	if (!parent)
		return;
	string_replace(&child->command, string_copy(parent->command));
	/* Whatever the parent had mapped unseen, the child has too. */
	child->known_until = parent->known_until;
	child->stalled_since = parent->stalled_since;
	child->is_let_go = parent->is_let_go;
	vector_for_each(doubted, &parent->doubted)
		vector_push(&child->doubted, *doubted);
	vector_for_each(mapping, &parent->mappings)
		vector_push(&child->mappings,
			    (struct mapping){ mapping->start, .inode = mapping->inode });
}

static void replace_memory(const struct follower *follower, const struct process_change *change)
{
	if (follower->options.events.memory_replaced)
		emit(follower, memory_replaced, (pid_t)change->pid,
		     change->kind == CHANGE_FORKED ? (pid_t)change->other : 0, change->time);
}

static void handle_exec(struct follower *follower, const struct process_change *change)
{
	struct followed_process *process = followed_add(follower, (pid_t)change->pid, change->time);

	if (change->kind == CHANGE_THREAD_EXECUTED)
		drop_pid_filter(follower, change, !follower->holder.pid);
	string_replace(&process->command, process_command(process->pid));
	followed_enter_program(follower, process, change);
	replace_memory(follower, change);
	emit(follower, started, process->pid, process->command);
	process->is_starting =
		follower->holder.pid && !process->is_let_go &&
		process_status_field(process->pid, "TracerPid") == follower->holder.pid;
	if (!process->is_starting) {
		holds_hook_late(follower, process);
		followed_scan_and_warn(follower, process, LOOK_LATER);
	}
	/* Its libraries are about to be mapped. */
	process->next_full_scan = 0;
}

static void handle_change(struct follower *follower, const struct process_change *change)
{
	struct followed_process *process = followed_find(follower, (pid_t)change->pid);

	if (change->kind == CHANGE_FORKED && !process) {
		process = followed_add(follower, (pid_t)change->pid, change->time);
		inherit(process, followed_find(follower, (pid_t)change->other));
		if (process->is_let_go)
			holds_hook_late(follower, process);
		replace_memory(follower, change);
		emit(follower, started, process->pid, process->command);
	} else if (change->kind == CHANGE_EXECUTED || change->kind == CHANGE_THREAD_EXECUTED) {
		handle_exec(follower, change);
	} else if (change->kind == CHANGE_LEADER_EXITED) {
		/* A perf link, and so the hook on the loader, dies with the first thread. */
		if (process && !follower->options.features->multi_link)
			file_close(&process->loader.fd);
		drop_pid_filter(follower, change, !follower->options.features->multi_link);
	} else if (change->kind == CHANGE_NOT_HELD && process) {
		holds_take_missed(follower, process, change->time);
	} else if ((change->kind == CHANGE_EXITED || change->kind == CHANGE_LEFT) && process) {
		end_process(follower, process, change->status);
	}
}

/* After a storm of forks has overflowed the ring, the kernel's set is the truth. */
static void resynchronise(struct follower *follower)
{
	struct followed_process *process, *next;
	struct process_state unused;
	pid_vector pids = { 0 };

	emit(follower, gap, 0, clock_now() - FOLLOWER_TICK,
	     "too many processes started, or loaded files, at once");
	lifecycle_list(&follower->lifecycle, &pids);
	vector_for_each(pid, &pids)
		followed_add(follower, *pid, clock_now())->cpu_time = 0;
	HASH_ITER(hh, follower->processes, process, next) {
		if (!lifecycle_get(&follower->lifecycle, process->pid, &unused))
			end_process(follower, process, 0);
	}
	vector_free(&pids);
}

void follower_take_changes(void *context)
{
	struct follower *follower = context;
	const uint64_t missed = follower->lifecycle.shared->missed_changes, start = clock_now();
	struct process_change change = { 0 };

	/* Every turn of ours begins here. */
	follower->files.deadline = start + SCANNING_TIME;
	while (follower->is_running && change.time <= start &&
	       lifecycle_next_change(&follower->lifecycle, &change)) {
		struct look_start look = stalls_begin(NULL);

		look.known_until = change.time;
		handle_change(follower, &change);
		stalls_check(follower, followed_find(follower, (pid_t)change.pid), look);
	}
	if (follower->is_running && missed != follower->missed_changes) {
		follower->missed_changes = missed;
		resynchronise(follower);
	}
}

int follower_new(const struct follower_options *options, struct follower **made,
		 struct error *error)
{
	const struct follower_scope *scope = &options->scope;
	const struct lifecycle_needs needs = { scope->follows || !(scope->pid || scope->command),
					       !(scope->pid || scope->exe) };
	struct follower *follower = memory_zeroed(1, sizeof(*follower));
	int result;

	*follower = (struct follower){ .options = *options, .exe = -1, .holder.channel = -1 };
	follower->files =
		(struct file_set){ options->catalog, options->descriptions, options->events.warn,
				   options->events.context, options->events.opened };
	result = lifecycle_open(&follower->lifecycle, options->features, needs, error);
	if (result) {
		follower_free(follower);
		return result;
	}
	follower->lifecycle.shared->follows = options->scope.follows;
	follower->changes =
		(struct watch){ follower->lifecycle.changes.fd, follower_take_changes, follower };
	*made = follower;
	return 0;
}

int follower_start(struct follower *follower, struct error *error)
{
	const int result = loop_add(follower->options.loop, &follower->changes, EPOLLIN);

	if (result)
		return error_set(error, result,
				 "cannot wait for events: %s; raise the limit with ulimit -n",
				 strerror(-result));
	follower->is_running = true;
	return follower->options.scope.command ? holds_start(follower, error)
					       : follower_find_processes(follower, error);
}

void follower_stop(struct follower *follower)
{
	for (struct followed_process *process = follower->processes;
	     follower->is_running && process; process = process->hh.next)
		stalls_finish(follower, process);
	if (follower->is_running)
		stalls_finish(follower, NULL);
	follower->is_running = false;
	loop_remove(follower->options.loop, &follower->changes);
	holds_stop(follower);
}

void follower_free(struct follower *follower)
{
	if (!follower)
		return;
	follower_stop(follower);
	attach_set_free(follower->hooks);
	hash_release_all(follower->processes, free_process);
	file_set_free(&follower->files);
	vector_free(&follower->attached_at);
	vector_free(&follower->early_notices);
	file_close(&follower->exe);
	lifecycle_close(&follower->lifecycle);
	free(follower);
}

struct file_set *follower_files(struct follower *follower)
{
	return &follower->files;
}

int follower_load_file(struct follower *follower, int fd, const char *path,
		       const struct object **object, struct error *error)
{
	return file_set_load(&follower->files, fd, path, NULL, object, error);
}

pid_t follower_pid_filter(const struct follower *follower)
{
	return follower->pid_filter;
}

const struct lifecycle *follower_lifecycle(const struct follower *follower)
{
	return &follower->lifecycle;
}

void follower_each_process(const struct follower *follower,
			   void (*visit)(void *context, pid_t pid, const char *command),
			   void *context)
{
	for (const struct followed_process *process = follower->processes; process;
	     process = process->hh.next)
		visit(context, process->pid, process->command);
}

bool follower_covers(const struct follower *follower, pid_t pid)
{
	return followed_find(follower, pid) != NULL;
}

bool follower_is_done(const struct follower *follower)
{
	return !follower->processes && !follower->options.scope.exe;
}
