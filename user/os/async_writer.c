#include "os/async_writer.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/job.h"
#include "util/error.h"
#include "util/memory.h"

/* The backlog shrinks in steps of this size, so that a slow reader's progress shows. */
#define WRITE_SIZE 65536
#define STALL_CHECK_MS 200

struct async_writer {
	int fd;
	pthread_t thread;
	atomic_size_t backlog;
	atomic_int failure;
	struct buffer batch;  /* the thread's own */
	pthread_mutex_t lock; /* guards what follows */
	pthread_cond_t changed;
	struct buffer queued;
	bool closing;
};

static bool take_queued(struct async_writer *outbox)
{
	struct buffer *batch = &outbox->batch;
	const struct buffer spent = { .data = batch->data, .capacity = batch->capacity };

	pthread_mutex_lock(&outbox->lock);
	while (!outbox->queued.length && !outbox->closing)
		pthread_cond_wait(&outbox->changed, &outbox->lock);
	*batch = outbox->queued;
	outbox->queued = spent;
	pthread_mutex_unlock(&outbox->lock);
	return batch->length > 0;
}

/* Ends at a line's end where it can, so that other writers' lines do not land inside ours. */
static size_t next_write_size(const char *bytes, size_t left)
{
	const char *line_end = left > WRITE_SIZE ? memrchr(bytes, '\n', WRITE_SIZE) : NULL;

	return line_end ? (size_t)(line_end - bytes) + 1 : left;
}

/* It wakes now and then, to see whether it has been abandoned. */
static void write_piece(struct async_writer *outbox, const char *bytes, size_t size)
{
	while (size && !outbox->failure) {
		const ssize_t written = write(outbox->fd, bytes, size);

		if (written >= 0) {
			bytes += written;
			size -= written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ outbox->fd, POLLOUT }, 1, STALL_CHECK_MS);
		} else if (errno != EINTR) {
			outbox->failure = errno_code();
		}
	}
}

static void *write_queued(void *context)
{
	struct async_writer *outbox = context;
	const struct buffer *batch = &outbox->batch;

	while (take_queued(outbox)) {
		for (size_t done = 0, size; done < batch->length; done += size) {
			size = next_write_size(batch->data + done, batch->length - done);
			write_piece(outbox, batch->data + done, size);
			outbox->backlog -= size;
		}
	}
	return NULL;
}

struct async_writer *async_writer_new(int fd)
{
	struct async_writer *outbox = memory_zeroed(1, sizeof(*outbox));

	outbox->fd = fd;
	pthread_mutex_init(&outbox->lock, NULL);
	pthread_cond_init(&outbox->changed, NULL);
	if (thread_start(&outbox->thread, write_queued, outbox)) {
		free(outbox);
		return NULL;
	}
	return outbox;
}

void async_writer_send(struct async_writer *outbox, struct buffer *bytes)
{
	if (!bytes->length)
		return;
	outbox->backlog += bytes->length;
	pthread_mutex_lock(&outbox->lock);
	buffer_add(&outbox->queued, bytes->data, bytes->length);
	pthread_cond_signal(&outbox->changed);
	pthread_mutex_unlock(&outbox->lock);
	bytes->length = 0;
}

size_t async_writer_backlog(const struct async_writer *outbox)
{
	return outbox->backlog;
}

int async_writer_failure(const struct async_writer *outbox)
{
	return outbox->failure;
}

/* The wait until half empty makes losses come in a few long runs. */
bool async_writer_has_room(const struct async_writer *outbox, size_t limit, bool has_overflowed)
{
	return outbox->backlog < (has_overflowed ? limit / 2 : limit);
}

void async_writer_abandon(struct async_writer *outbox)
{
	outbox->failure = -ECANCELED;
	async_writer_close(outbox);
}

int async_writer_close(struct async_writer *outbox)
{
	int failure;

	pthread_mutex_lock(&outbox->lock);
	outbox->closing = true;
	pthread_cond_signal(&outbox->changed);
	pthread_mutex_unlock(&outbox->lock);
	pthread_join(outbox->thread, NULL);
	failure = outbox->failure;
	buffer_free(&outbox->queued);
	buffer_free(&outbox->batch);
	free(outbox);
	return failure;
}
