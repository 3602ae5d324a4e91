#include "follow/process_table.h"

#include "os/file.h"

struct followed_process *process_table_find(const struct process_table *table, pid_t pid)
{
	struct followed_process *process;

	HASH_FIND_INT(table->first, &pid, process);
	return process;
}

/* With no `command`, it is read from the process. */
static struct followed_process *find_or_add(struct process_table *table, pid_t pid,
					    const char *command, uint64_t time)
{
	struct followed_process *process = process_table_find(table, pid);

	if (process)
		return process;
	process = memory_zeroed(1, sizeof(*process));
	*process = (struct followed_process){ pid,
					      command ? string_copy(command) : process_command(pid),
					      tracee_make(pid, table->ptracer), .stall.pid = pid,
					      .pidfd = -1 };
	process->scan = scan_new(table->scanner, &process->tracee, &process->stall, time);
	HASH_ADD_INT(table->first, pid, process);
	return process;
}

struct followed_process *process_table_add(struct process_table *table, pid_t pid, uint64_t time)
{
	return find_or_add(table, pid, NULL, time);
}

struct followed_process *process_table_add_child(struct process_table *table, pid_t pid,
						 pid_t parent_pid, uint64_t time)
{
	const struct followed_process *parent = process_table_find(table, parent_pid);
	struct followed_process *child =
		find_or_add(table, pid, parent ? parent->command : NULL, time);

	if (parent) {
		child->stall.since = parent->stall.since;
		child->tracee.has_leak_checker = parent->tracee.has_leak_checker;
		scan_inherit(child->scan, parent->scan);
	}
	return child;
}

static void free_process(struct followed_process *process)
{
	scan_free(process->scan);
	tracee_forget_hook(&process->tracee);
	file_close(&process->pidfd);
	free(process->command);
	free(process);
}

void process_table_remove(struct process_table *table, struct followed_process *process)
{
	HASH_DEL(table->first, process);
	free_process(process);
}

void process_table_free(struct process_table *table)
{
	hash_release_all(table->first, free_process);
}
