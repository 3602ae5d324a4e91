#include "trace/backlog.h"

#include <unistd.h>

#include "util/number.h"

#define MAX_BACKLOG (64 * MIB)

/* A write that fails also shrinks the writer's backlog, so failure is checked after reading it. */
static void forget_written(struct backlog *backlog)
{
	const size_t waiting = async_writer_backlog(backlog->writer);

	while (!async_writer_failure(backlog->writer) && backlog->chunks.count &&
	       backlog->size - backlog->chunks.items[0].size >= waiting) {
		backlog->size -= backlog->chunks.items[0].size;
		vector_remove(&backlog->chunks, 0);
	}
}

bool backlog_add(struct backlog *backlog, int fd, struct buffer *chunk, struct chunk_tally tally)
{
	if (!backlog->writer)
		backlog->writer = async_writer_new(fd);
	if (!backlog->writer)
		return false;
	forget_written(backlog);
	vector_push(&backlog->chunks, tally);
	backlog->size += tally.size;
	async_writer_send(backlog->writer, chunk);
	return true;
}

bool backlog_is_stuck(const struct backlog *backlog)
{
	return backlog->writer && (async_writer_failure(backlog->writer) ||
				   async_writer_backlog(backlog->writer) > MAX_BACKLOG);
}

int backlog_wait(struct backlog *backlog, int fd, uint64_t end, struct chunk_tally *unwritten)
{
	const int failure = backlog->writer ? async_writer_close(backlog->writer) : 0;
	const off_t reached = failure ? lseek(fd, 0, SEEK_CUR) : 0;

	*unwritten = (struct chunk_tally){ 0 };
	while (failure && backlog->chunks.count && (off_t)(end - unwritten->size) > reached) {
		const struct chunk_tally *last = &backlog->chunks.items[--backlog->chunks.count];

		unwritten->size += last->size;
		unwritten->chunks += last->chunks;
		unwritten->records += last->records;
		unwritten->lost += last->lost;
		kernel_tally_add(&unwritten->kernel, &last->kernel);
	}
	vector_free(&backlog->chunks);
	*backlog = (struct backlog){ 0 };
	return failure;
}
