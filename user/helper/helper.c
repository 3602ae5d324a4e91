#include "helper/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/child.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/ipc.h"
#include "os/job.h"
#include "util/memory.h"

#define EXIT_PATIENCE (200 * MILLISECOND)

/* The helper is a fork of ours, so a function's address means the same there. */
struct assignment {
	void (*serve)(int channel);
	int channel;
	sem_t *ended;
};

static struct {
	bool is_started;
	pid_t pid;
	int channel;
	struct worker kept;
} helper = { .channel = -1, .kept.channel = -1 };

static void *run_worker(void *context)
{
	struct assignment assignment = *(struct assignment *)context;
	const pid_t tid = gettid();

	free(context);
	if (ipc_send(assignment.channel, &tid, sizeof(tid), NULL) == 0)
		assignment.serve(assignment.channel);
	close(assignment.channel);
	if (assignment.ended)
		sem_post(assignment.ended);
	return NULL;
}

/* Takes over the channel. */
static bool start_thread(struct assignment assignment)
{
	struct assignment *copy = memory_copy(&assignment, sizeof(assignment));
	pthread_t thread;

	if (thread_start(&thread, run_worker, copy)) {
		close(assignment.channel);
		free(copy);
		return false;
	}
	pthread_detach(thread);
	return true;
}

static _Noreturn void run_helper(int channel)
{
	struct assignment assignment;
	struct ipc_fds fds;
	size_t running = 0;
	sem_t ended;

	child_stand_apart("tracenote-help", &channel, 1);
	setpriority(PRIO_PROCESS, 0, TRACER_NICENESS);
	file_raise_limit();
	sem_init(&ended, 0, 0);
	while (ipc_receive(channel, &assignment.serve, sizeof(assignment.serve), &fds) == 0) {
		running += fds.count && start_thread((struct assignment){ assignment.serve,
									  fds.items[0], &ended });
		while (sem_trywait(&ended) == 0)
			running--;
	}
	while (running)
		running -= sem_wait(&ended) == 0;
	_exit(0);
}

/* It is reaped here if it can be, as a container's first process may not do that. */
void helper_dismiss(void)
{
	file_close(&helper.kept.channel);
	file_close(&helper.channel);
	if (helper.pid > 0)
		child_reap(helper.pid, EXIT_PATIENCE);
	helper.pid = 0;
}

void helper_start(void)
{
	int channel[2];

	helper.is_started = true;
	atexit(helper_dismiss);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel))
		return;
	helper.pid = fork();
	if (helper.pid == 0)
		run_helper(channel[1]);
	close(channel[1]);
	helper.channel = channel[0];
}

bool helper_is_started(void)
{
	return helper.is_started;
}

static int try_worker(struct worker *worker, void (*serve)(int channel), bool is_own)
{
	int channel[2], result;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel))
		return errno_code();
	if (is_own) {
		start_thread((struct assignment){ serve, channel[1] });
	} else {
		ipc_send(helper.channel, &serve, sizeof(serve),
			 &(struct ipc_fds){ 1, { channel[1] } });
		close(channel[1]);
	}
	worker->channel = channel[0];
	result = ipc_receive(worker->channel, &worker->tid, sizeof(worker->tid), NULL);
	if (result)
		file_close(&worker->channel);
	return result;
}

int worker_start(struct worker *worker, void (*serve)(int channel))
{
	worker->channel = -1;
	return helper.channel >= 0 && try_worker(worker, serve, false) == 0
		       ? 0
		       : try_worker(worker, serve, true);
}

bool worker_is_running(const struct worker *worker)
{
	struct buffer status = { 0 };
	bool is_running;
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/status", worker->tid);
	file_read_at(AT_FDCWD, path, SIZE_MAX, &status);
	is_running = strstr(buffer_string(&status), "\nState:\tR");
	buffer_free(&status);
	return is_running;
}

bool worker_has_ended(const struct worker *worker)
{
	struct pollfd hung_up = { worker->channel };

	return poll(&hung_up, 1, 0) > 0;
}

struct worker *worker_kept(void)
{
	return &helper.kept;
}
