#include "dwarf/reader.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "dwarf/child/server.h"
#include "os/child.h"
#include "os/file.h"
#include "os/pidfd.h"

/* Requests may take this long at a stretch, and half of the time in the long run. */
#define MAX_TIME (10 * SECOND)
#define TIME_SHARE_DIVISOR 2
/* Each can hold the tracer up for MAX_TIME, so after this many, no file is read. */
#define MAX_FILES_OVER_LIMIT 3
#define REAP_TIMEOUT (2 * SECOND)
#define RECEIVE_SIZE (16 * KIB)

enum outcome {
	SUCCEEDED,
	CHILD_FAILED,
	OUT_OF_MEMORY,
	OUT_OF_TIME,
};

/*
 * The child is this executable, run under another name. It is entered here and not from main, so
 * that the same holds for every program that links this file, such as a unit test.
 */
__attribute__((constructor)) static void enter_child(void)
{
	if (strcmp(program_invocation_name, DWARF_CHILD_NAME) == 0)
		dwarf_server_main();
}

/*
 * Not fork: that child would share the tracer's rings and history, and the kernel blocks fork for
 * as long as any process holds up the attaching of a uprobe.
 */
static pid_t spawn_child(int channel)
{
	char *const arguments[] = { DWARF_CHILD_NAME, NULL };
	posix_spawn_file_actions_t actions;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	if (posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO) ||
	    posix_spawn(&pid, "/proc/self/exe", &actions, NULL, arguments, environ))
		pid = 0;
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

static bool start_child(struct dwarf_child *child)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return false;
	pid = spawn_child(ends[1]);
	close(ends[1]);
	if (pid)
		*child = (struct dwarf_child){ pid, sys_pidfd_open(pid, 0), ends[0] };
	else
		close(ends[0]);
	return pid;
}

/* By its pidfd, since where SIGCHLD is ignored a dead child's pid can be reused at once. */
void dwarf_reader_stop(struct dwarf_reader *reader)
{
	struct dwarf_child *child = &reader->child;

	if (!child->pid)
		return;
	sys_pidfd_send_signal(child->pidfd, SIGKILL);
	file_close(&child->pidfd);
	file_close(&child->channel);
	child_reap(child->pid, REAP_TIMEOUT);
	child->pid = 0;
	reader->children_stopped++;
}

/* Charges the child's new CPU time, and `asleep` as well. Returns whether any time is left. */
static bool charge_time(struct dwarf_reader *reader, uint64_t asleep)
{
	struct dwarf_child *child = &reader->child;
	const uint64_t before = child->cpu_time;
	const uint64_t now = clock_cpu_time(child->pid);

	child->cpu_time = now > before ? now : before;
	return allowance_spend(&reader->time, child->cpu_time - before + asleep, MAX_TIME);
}

/* Time spent waiting for a CPU is not charged, so a busy machine gives up on nothing. */
static enum outcome check_limits(struct dwarf_reader *reader)
{
	const struct child_sample sample = child_sample(reader->child.pid);

	if (!charge_time(reader, sample.is_running ? 0 : CHILD_SAMPLE_PERIOD))
		return OUT_OF_TIME;
	return sample.resident_memory > DWARF_MAX_MEMORY ? OUT_OF_MEMORY : SUCCEEDED;
}

/* It never blocks in a read, as the child can stop in the middle of a reply. */
static enum outcome receive_reply(struct dwarf_reader *reader, struct buffer *reply)
{
	const int channel = reader->child.channel;
	uint64_t size = 0;

	while (reply->length < sizeof(size) + size) {
		ssize_t got;

		if (!child_wait_for_input(channel)) {
			const enum outcome outcome = check_limits(reader);

			if (outcome != SUCCEEDED)
				return outcome;
			if (reader->while_waiting)
				reader->while_waiting(reader->context);
			continue;
		}
		got = recv(channel, buffer_reserve(reply, RECEIVE_SIZE), RECEIVE_SIZE,
			   MSG_DONTWAIT);
		if (got <= 0)
			return CHILD_FAILED;
		reply->length += got;
		if (reply->length >= sizeof(size))
			memcpy(&size, reply->data, sizeof(size));
		if (size > DWARF_MAX_REPLY_SIZE)
			return CHILD_FAILED;
	}
	buffer_consume(reply, sizeof(size));
	return reply->length == size ? SUCCEEDED : CHILD_FAILED;
}

static bool child_has_source(const struct dwarf_reader *reader, const struct dwarf_source *source)
{
	return source->sent_to == reader->children_stopped + 1;
}

static enum outcome ask_locally(struct dwarf_reader *reader, const struct dwarf_request *request,
				struct ipc_fds fds, struct buffer *reply)
{
	for (size_t i = 0; i < fds.count; i++)
		fds.items[i] = dup(fds.items[i]);
	return dwarf_server_answer(reader->local_server, request, &fds, reply) ? SUCCEEDED
									       : CHILD_FAILED;
}

/* After any failure there is no child. */
static enum outcome ask_once(struct dwarf_reader *reader, struct dwarf_source *source,
			     struct dwarf_request request, struct buffer *reply)
{
	const struct ipc_fds fds =
		child_has_source(reader, source) ? (struct ipc_fds){ 0 } : source->fds;
	enum outcome outcome = CHILD_FAILED;

	request.file = source->fds.items[DWARF_FD_CODE];
	reply->length = 0;
	if (!reader->local_server && !reader->child.pid && !start_child(&reader->child))
		return CHILD_FAILED;
	source->sent_to = reader->children_stopped + 1;
	if (reader->local_server)
		return ask_locally(reader, &request, fds, reply);
	if (ipc_send(reader->child.channel, &request, sizeof(request), &fds) == 0)
		outcome = receive_reply(reader, reply);
	if (!charge_time(reader, 0))
		outcome = OUT_OF_TIME;
	if (outcome != SUCCEEDED)
		dwarf_reader_stop(reader);
	return outcome;
}

bool dwarf_reader_ask(struct dwarf_reader *reader, struct dwarf_source *source,
		      struct dwarf_request request, struct buffer *reply)
{
	const bool is_new_child = !reader->child.pid;
	enum outcome outcome;

	if (source->is_given_up || reader->files_over_limit >= MAX_FILES_OVER_LIMIT)
		return false;
	allowance_refill(&reader->time, clock_now(), TIME_SHARE_DIVISOR);
	outcome = ask_once(reader, source, request, reply);
	/* An old child may have been killed while idle, or been full of other files. */
	if (!is_new_child && (outcome == CHILD_FAILED || outcome == OUT_OF_MEMORY))
		outcome = ask_once(reader, source, request, reply);
	if (outcome == SUCCEEDED)
		return true;
	reply->length = 0;
	source->is_given_up = reader->has_given_up_a_file = true;
	if (outcome != CHILD_FAILED) {
		reader->files_over_limit++;
		reader->time.spent = 0;
	}
	return false;
}

void dwarf_reader_forget(struct dwarf_reader *reader, struct dwarf_source *source)
{
	struct buffer reply = { 0 };

	if (!child_has_source(reader, source))
		return;
	allowance_refill(&reader->time, clock_now(), TIME_SHARE_DIVISOR);
	/* No file is to blame for a failure here, so the next must not start with no time left. */
	if (ask_once(reader, source, (struct dwarf_request){ DWARF_REQUEST_CLOSE }, &reply) ==
	    OUT_OF_TIME)
		reader->time.spent = 0;
	buffer_free(&reply);
}
