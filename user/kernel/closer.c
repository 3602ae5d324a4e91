#include "kernel/closer.h"

#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "helper/closing.h"
#include "os/clock.h"
#include "os/file.h"
#include "util/error.h"
#include "util/vector.h"

/* Closing is stuck once the worker is found asleep so many times with no link closed. */
#define SAMPLE_PERIOD (250 * MILLISECOND)
#define STUCK_SAMPLES 12
#define MAX_QUEUED_WHILE_STUCK 64
#define PROGRESS_READ_SIZE 256

struct waiter {
	uint64_t closed_count; /* at which it is done */
	bool may_time_out;
	void (*done)(void *context);
	void *context;
};

struct closer {
	struct loop *loop;
	VECTOR(int) queued;
	size_t batch_size; /* how many the worker has */
	uint64_t closed_count;
	struct worker worker;
	struct watch progress;
	struct watch timer;
	unsigned int idle_samples;
	VECTOR(struct waiter) waiters;
};

static bool is_stuck(const struct closer *closer)
{
	return closer->idle_samples >= STUCK_SAMPLES;
}

static void notify_waiters(struct closer *closer)
{
	for (size_t i = 0; i < closer->waiters.count;) {
		const struct waiter waiter = closer->waiters.items[i];

		if (waiter.closed_count > closer->closed_count &&
		    !(waiter.may_time_out && is_stuck(closer))) {
			i++;
			continue;
		}
		vector_remove(&closer->waiters, i);
		waiter.done(waiter.context);
	}
}

static void end_batch(struct closer *closer)
{
	loop_remove(closer->loop, &closer->progress);
	loop_remove(closer->loop, &closer->timer);
	file_close(&closer->progress.fd);
	file_close(&closer->timer.fd);
	closer->closed_count += closer->batch_size;
	closer->batch_size = closer->idle_samples = 0;
}

static void on_progress(void *context)
{
	struct closer *closer = context;
	char closed[PROGRESS_READ_SIZE];
	const ssize_t got = recv(closer->progress.fd, closed, sizeof(closed), MSG_DONTWAIT);

	closer->idle_samples = 0;
	if (got > 0 || (got < 0 && errno == EAGAIN))
		return;
	end_batch(closer);
	closer_begin(closer);
	notify_waiters(closer);
}

static void on_timer(void *context)
{
	struct closer *closer = context;
	uint64_t expirations;

	if (read(closer->timer.fd, &expirations, sizeof(expirations)) > 0 && !is_stuck(closer) &&
	    !worker_is_running(&closer->worker))
		closer->idle_samples++;
	notify_waiters(closer);
}

struct closer *closer_new(struct loop *loop)
{
	struct closer *closer = memory_zeroed(1, sizeof(*closer));

	closer->loop = loop;
	closer->progress = (struct watch){ -1, on_progress, closer, .may_nest = true };
	closer->timer = (struct watch){ -1, on_timer, closer, .may_nest = true };
	return closer;
}

void closer_add(struct closer *closer, int link)
{
	vector_push(&closer->queued, link);
}

/* One batch at a time, so that an older link never outlives the one that replaced it. */
void closer_begin(struct closer *closer)
{
	static const struct itimerspec period = { { 0, SAMPLE_PERIOD }, { 0, SAMPLE_PERIOD } };

	if (closer->batch_size || !closer->queued.count)
		return;
	closer->batch_size = closer->queued.count;
	closer->queued.count = 0;
	if (closing_start(&closer->worker, closer->queued.items, closer->batch_size))
		closer->progress.fd = closer->worker.channel;
	if (loop_add(closer->loop, &closer->progress, EPOLLIN)) {
		end_batch(closer);
		return;
	}
	closer->timer.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	timerfd_settime(closer->timer.fd, 0, &period, NULL);
	loop_add(closer->loop, &closer->timer, EPOLLIN);
}

void closer_when_done(struct closer *closer, bool may_time_out, void (*done)(void *context),
		      void *context)
{
	const size_t open = closer->batch_size + closer->queued.count;

	if (open && !(may_time_out && is_stuck(closer)))
		vector_push(&closer->waiters, (struct waiter){ closer->closed_count + open,
							       may_time_out, done, context });
	else
		done(context);
}

bool closer_is_backed_up(const struct closer *closer)
{
	return is_stuck(closer) && closer->queued.count >= MAX_QUEUED_WHILE_STUCK;
}

void closer_free(struct closer *closer)
{
	while (closer->batch_size && !is_stuck(closer))
		loop_run_once(closer->loop, clock_now() + SECOND);
	while (closer->batch_size) {
		end_batch(closer);
		closer_begin(closer);
	}
	notify_waiters(closer);
	vector_free(&closer->waiters);
	vector_free(&closer->queued);
	free(closer);
}
