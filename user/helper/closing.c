#include "helper/closing.h"

#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "os/ipc.h"
#include "os/job.h"
#include "util/vector.h"

#define MAX_CLOSING_THREADS 64

struct batch {
	const int *fds;
	size_t count;
	int progress;
	atomic_size_t next;
};

static void *close_some(void *context)
{
	struct batch *batch = context;

	for (size_t i; (i = batch->next++) < batch->count;) {
		close(batch->fds[i]);
		if (batch->progress >= 0)
			send(batch->progress, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
	}
	return NULL;
}

/* The kernel takes about 100 ms to close each link. */
static void close_in_parallel(const int *fds, size_t count, int progress)
{
	struct batch batch = { fds, count, progress, 0 };
	pthread_t threads[MAX_CLOSING_THREADS];
	size_t started = 0;

	while (started + 1 < count && started < ARRAY_SIZE(threads) &&
	       thread_start(&threads[started], close_some, &batch) == 0)
		started++;
	close_some(&batch);
	while (started)
		pthread_join(threads[--started], NULL);
}

/*
 * It waits for the end of the list, when the tracer has closed its copies, so its own are the last.
 */
static void serve(int channel)
{
	VECTOR(int) fds = { 0 };
	struct ipc_fds one;

	while (ipc_receive(channel, &(char){ 0 }, 1, &one) == 0) {
		if (one.count)
			vector_push(&fds, one.items[0]);
	}
	close_in_parallel(fds.items, fds.count, channel);
	vector_free(&fds);
}

bool closing_start(struct worker *worker, const int *fds, size_t count)
{
	const bool has_worker = worker_start(worker, serve) == 0;
	size_t sent = 0;

	while (has_worker && sent < count &&
	       ipc_send(worker->channel, "", 1, &(struct ipc_fds){ 1, { fds[sent] } }) == 0)
		close(fds[sent++]);
	close_in_parallel(fds + sent, count - sent, -1);
	if (has_worker)
		shutdown(worker->channel, SHUT_WR);
	return has_worker;
}

void closing_forget(int fd)
{
	struct worker worker;

	if (closing_start(&worker, &fd, 1))
		worker_detach(&worker);
}

size_t closings_reap_forgotten(void)
{
	return workers_detached();
}
