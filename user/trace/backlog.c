#include "trace/backlog.h"

#include <unistd.h>

#include "util/number.h"

#define MAX_BACKLOG (16 * MIB)

/* A failed write leaves the outbox's backlog too, so the failure is looked at second. */
static void forget_written(struct backlog *backlog)
{
	const size_t waiting = async_writer_backlog(backlog->outbox);

	while (!async_writer_failure(backlog->outbox) && backlog->chunks.count &&
	       backlog->size - backlog->chunks.items[0].size >= waiting) {
		backlog->size -= backlog->chunks.items[0].size;
		vector_remove(&backlog->chunks, 0);
	}
}

bool backlog_add(struct backlog *backlog, int fd, struct buffer *chunk, struct chunk_tally tally)
{
	if (!backlog->outbox)
		backlog->outbox = async_writer_new(fd);
	if (!backlog->outbox)
		return false;
	forget_written(backlog);
	vector_push(&backlog->chunks, tally);
	backlog->size += tally.size;
	async_writer_send(backlog->outbox, chunk);
	return true;
}

bool backlog_is_stuck(const struct backlog *backlog)
{
	return backlog->outbox && (async_writer_failure(backlog->outbox) ||
				   async_writer_backlog(backlog->outbox) > MAX_BACKLOG);
}

int backlog_settle(struct backlog *backlog, int fd, uint64_t end, struct chunk_tally *unwritten)
{
	const int failure = backlog->outbox ? async_writer_close(backlog->outbox) : 0;
	const off_t reached = failure ? lseek(fd, 0, SEEK_CUR) : 0;

	*unwritten = (struct chunk_tally){ 0 };
	while (failure && backlog->chunks.count && (off_t)(end - unwritten->size) > reached) {
		const struct chunk_tally *last = &backlog->chunks.items[--backlog->chunks.count];

		unwritten->size += last->size;
		unwritten->chunks += last->chunks;
		unwritten->records += last->records;
		unwritten->lost += last->lost;
	}
	vector_free(&backlog->chunks);
	*backlog = (struct backlog){ 0 };
	return failure;
}
