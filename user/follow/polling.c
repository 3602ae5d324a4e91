#include "follow/polling.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <tracenote/lane_wire.h>
#include <unistd.h>

#include "os/file.h"
#include "os/pidfd.h"
#include "process/facts.h"

/* How long a command has to announce its sites: one that may have none, and one that has some. */
#define READY_DELAY (200 * MILLISECOND)
#define ANNOUNCEMENT_TIMEOUT (10 * SECOND)

/* Returns whether the command may go on. */
static bool send_ready(struct polling *polling)
{
	const pid_t pid =
		polling->options->scope.command ? polling->options->scope.command->pid : 0;
	struct followed_process *command = process_table_find(polling->processes, pid);

	if (!polling->ready_at)
		return true;
	polling->ready_at = 0;
	if (command)
		command->tracee.is_starting = false;
	return follower_emit(polling->options, ready, NULL);
}

static void take_exit(void *context)
{
	struct polling *polling = context;
	struct followed_process *process;
	struct epoll_event event;

	if (epoll_wait(polling->exits.fd, &event, 1, 0) != 1)
		return;
	process = event.data.ptr;
	send_ready(polling);
	polling->ended(polling->context, process,
		       process_exit_status(process->pid, process->pidfd));
}

static void watch_new_processes(struct polling *polling)
{
	struct followed_process *process, *next;

	HASH_ITER(hh, polling->processes->first, process, next) {
		if (process->pidfd >= 0)
			continue;
		process->pidfd = sys_pidfd_open(process->pid, 0);
		if (process->pidfd >= 0)
			epoll_ctl(polling->exits.fd, EPOLL_CTL_ADD, process->pidfd,
				  &(struct epoll_event){ EPOLLIN, { process } });
		else if (errno == ESRCH)
			polling->ended(polling->context, process, STATUS_UNKNOWN);
	}
}

static void take_announcement(void *context)
{
	struct polling *polling = context;
	const struct follower_options *options = polling->options;
	struct lane_announcement message;
	struct followed_process *process;
	bool is_new;
	pid_t pid;

	if (read(polling->announcements.fd, &message, sizeof(message)) != sizeof(message))
		return;
	pid = (pid_t)message.pid;
	is_new = !process_table_find(polling->processes, pid);
	/* A child's start must not be refused, as the command is running by then. */
	if (is_new && (!options->scope.follows || !send_ready(polling)))
		return;
	if (!process_live_thread(pid)) {
		follower_emit(options, gap, pid, message.time,
			      "a process ended before it could be examined");
		return;
	}
	process = process_table_add(polling->processes, pid, clock_now());
	if (is_new || message.is_new_program) {
		string_replace(&process->command, process_command(pid));
		scan_reset(process->scan);
		follower_emit(options, started, pid, process->command);
	}
	objects_reset_deadline(polling->processes->scanner->objects);
	scan_run_or_warn(process->scan, SCAN_FIRST);
	if (send_ready(polling))
		follower_emit(options, announced, pid);
	watch_new_processes(polling);
}

/* Marks the pipe, and sets the command's union lane_recorder_limit. Returns whether it could. */
static bool name_recorder_in_limit(const struct command *command, bool follows)
{
	const int pipe = command->announcements[0];
	union lane_recorder_limit named = { 0 };
	struct rlimit limit;
	struct stat status;

	if (fchmod(pipe, LANE_RECORDER_MODE) || fstat(pipe, &status) ||
	    prlimit(command->pid, RLIMIT_LOCKS, NULL, &limit))
		return false;
	named.inode = status.st_ino;
	named.fd = pipe;
	named.pid = follows ? getpid() : command->pid;
	named.follows = follows;
	limit.rlim_cur = named.word;
	return prlimit(command->pid, RLIMIT_LOCKS, &limit, NULL) == 0;
}

int polling_start(struct polling *polling, struct error *error)
{
	const struct follower_options *options = polling->options;
	const struct command *command = options->scope.command;
	struct followed_process *process;

	polling->exits = (struct watch){ epoll_create1(EPOLL_CLOEXEC), take_exit, polling };
	polling->announcements = (struct watch){ command ? command->announcements[0] : -1,
						 take_announcement, polling };
	if (loop_add(options->loop, &polling->exits, EPOLLIN) ||
	    (command && loop_add(options->loop, &polling->announcements, EPOLLIN)))
		return error_set(error, -EMFILE,
				 "cannot wait for events: %m; raise the limit with ulimit -n");
	if (!command)
		return 0;
	if (!name_recorder_in_limit(command, options->scope.follows))
		follower_emit(
			options, warn,
			"a short-lived program whose environment is cleared will be missed, as the hard limit on file locks (ulimit -Hx) is too low to name the tracer; keep TRACENOTE_RECORDER in its environment, or run as root");
	command_release(command);
	polling->ready_at =
		clock_now() + (command->has_lane_sites ? ANNOUNCEMENT_TIMEOUT : READY_DELAY);
	if (command_await_exec(command)) {
		process = process_table_add(polling->processes, command->pid, clock_now());
		process->tracee.is_starting = true;
		follower_emit(options, started, process->pid, process->command);
	}
	watch_new_processes(polling);
	return 0;
}

void polling_tick(struct polling *polling)
{
	if (clock_now() >= polling->ready_at)
		send_ready(polling);
	watch_new_processes(polling);
}

void polling_stop(struct polling *polling)
{
	if (!polling->exits.ready)
		return;
	loop_remove(polling->options->loop, &polling->exits);
	loop_remove(polling->options->loop, &polling->announcements);
	file_close(&polling->exits.fd);
	polling->exits.ready = NULL;
	if (polling->options->scope.command)
		command_end_announcements(polling->options->scope.command);
}
