#include "helper/helper.h"

#include <poll.h>
#include <semaphore.h>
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
#include "util/vector.h"

#define EXIT_TIMEOUT (200 * MILLISECOND)

/* The helper is a fork of the tracer, so a function's address means the same there. */
struct assignment {
	void (*serve)(int channel);
	int channel;
	sem_t *ended;
};

/* A process has one helper, forked before it has links or rings, for all its parts to use. */
static struct {
	bool is_started;
	pid_t pid;
	int channel;
	struct worker idle;
	VECTOR(struct worker) detached;
} helper = { .channel = -1, .idle.channel = -1 };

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

/* The helper is reaped here if it ends in time, as a container's init may not reap orphans. */
void helper_dismiss(void)
{
	file_close(&helper.idle.channel);
	file_close(&helper.channel);
	if (helper.pid > 0)
		child_reap(helper.pid, EXIT_TIMEOUT);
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

static int try_worker(struct worker *worker, void (*serve)(int channel), bool is_local)
{
	int channel[2], result;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel))
		return errno_code();
	if (is_local) {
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
	return child_sample(worker->tid).is_running;
}

bool worker_has_ended(const struct worker *worker)
{
	struct pollfd hung_up = { worker->channel };

	return poll(&hung_up, 1, 0) > 0;
}

bool worker_take_idle(struct worker *worker)
{
	*worker = helper.idle;
	helper.idle.channel = -1;
	return worker->channel >= 0;
}

void worker_keep_idle(const struct worker *worker)
{
	file_close(&helper.idle.channel);
	helper.idle = *worker;
}

void worker_detach(const struct worker *worker)
{
	vector_push(&helper.detached, *worker);
}

size_t workers_detached(void)
{
	for (size_t i = helper.detached.count; i-- > 0;) {
		if (worker_has_ended(&helper.detached.items[i])) {
			close(helper.detached.items[i].channel);
			vector_remove(&helper.detached, i);
		}
	}
	return helper.detached.count;
}
