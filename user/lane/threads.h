/* Finds the thread that a lane's record names, and notices when records of it are missing. */
#pragma once

#include "capture/threads.h"
#include "lane/lane.h"

/* A ring's mark is its number, and above that a count of the holes that have been passed in it. */
#define MARK_NUMBER_BITS 16

/* It allocates `lane->tids` if the process has a pid namespace of its own. */
void lane_threads_begin(struct lane *lane, struct live_threads *threads);
/*
 * For a record that does not simply follow its thread's last in one ring. NULL if the process can
 * have no such thread. Sets `*has_break` if records of the thread may be missing before it.
 */
struct live_thread *lane_threads_find(struct live_threads *threads, const struct ring_copy *ring,
				      uint64_t trailer, uint64_t now, bool *has_break);
