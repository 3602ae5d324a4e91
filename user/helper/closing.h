/*
 * Closes descriptors in the helper. The last close of a link waits for every hit in progress, and
 * that of a socket for as long as its maker likes.
 */
#pragma once

#include "helper/helper.h"

/*
 * Takes over the descriptors, and has them closed side by side. The worker sends a byte now and
 * then as it gets on, and ends when it is done. Returns false if there is no worker, and they are
 * closed.
 */
bool closing_start(struct worker *worker, const int *fds, size_t count);
/* The same for one that nobody waits for. */
void closing_forget(int fd);
size_t closings_forgotten_in_progress(void);
