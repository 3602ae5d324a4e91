/*
 * Chunks that another thread is writing to a regular file. A write can take 50 ms while the file
 * system commits, which is as long as a ring lasts in a flood.
 */
#pragma once

#include "os/async_writer.h"
#include "records/tally.h"

/* One chunk, or the sum of several. */
struct chunk_tally {
	uint64_t size;
	uint64_t chunks;
	uint64_t records;
	uint64_t lost;
	struct kernel_tally kernel;
};

/* Zero it to begin with. */
struct backlog {
	struct async_writer *writer;       /* NULL while nothing is under way */
	VECTOR(struct chunk_tally) chunks; /* those not known to be written, oldest first */
	uint64_t size;                     /* their sum */
};

/* Empties `chunk`, unless there is no thread to write it, when it returns false. */
bool backlog_add(struct backlog *backlog, int fd, struct buffer *chunk, struct chunk_tally tally);
/* Whether it has failed, or grown too long, so that backlog_wait should come first. */
bool backlog_is_stuck(const struct backlog *backlog);
/*
 * Waits for the thread. `end` is where the file would end if all went well. Returns a negative
 * errno, with the chunks that are not whole in `unwritten`, or 0.
 */
int backlog_wait(struct backlog *backlog, int fd, uint64_t end, struct chunk_tally *unwritten);
