/* Writes to a descriptor from a thread of its own, so that a stalled reader blocks nobody. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

struct outbox;

/* Borrows `fd`. Returns NULL if no thread can be started. */
struct outbox *outbox_new(int fd);
/* Queues the bytes and empties `bytes`. */
void outbox_send(struct outbox *outbox, struct buffer *bytes);
/* How many bytes are still to be written. The sender keeps this bounded. */
size_t outbox_backlog(const struct outbox *outbox);
/* The negative errno that ended the writing, or 0. */
int outbox_failure(const struct outbox *outbox);
/* Whether the sender should go on. After an overflow it is told to wait until half is written. */
bool outbox_has_room(const struct outbox *outbox, size_t limit, bool has_overflowed);
/* Drops what is not written yet, and frees it. The descriptor must be non-blocking. */
void outbox_abandon(struct outbox *outbox);
/* Waits until everything is written or a write fails, and returns outbox_failure. */
int outbox_close(struct outbox *outbox);
