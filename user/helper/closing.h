/*
 * Closes descriptors in the helper. The last close of a link waits for every hit in progress, and
 * that of a socket for as long as its maker likes.
 */
#pragma once

#include "helper/helper.h"

/*
 * Takes over the descriptors, and has them closed in parallel. The worker sends a byte for each,
 * and ends when it is done. If no worker can be started, they are closed here and it returns false.
 */
bool closing_start(struct worker *worker, const int *fds, size_t count);
/* The same for one that nobody waits for. */
void closing_forget(int fd);
/* Frees what is left of those that are done. Returns how many are still being closed. */
size_t closings_reap_forgotten(void);
