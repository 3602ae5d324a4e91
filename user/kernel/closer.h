/* Closes links in the background, in the order given, and reports when they are closed. */
#pragma once

#include "os/loop.h"

struct closer;

struct closer *closer_new(struct loop *loop);
/* Runs the loop until all are closed. If closing is stuck, the helper is left to finish. */
void closer_free(struct closer *closer);

void closer_add(struct closer *closer, int link);
/* Starts to close those that were added. */
void closer_begin(struct closer *closer);
/*
 * Calls `done`, maybe at once, when those added so far are closed; or with `may_time_out`, when
 * closing is stuck: the kernel has closed none for three seconds, and is not working on it.
 */
void closer_when_done(struct closer *closer, bool may_time_out, void (*done)(void *context),
		      void *context);
/* Whether closing is stuck with so many links queued that no more should be opened. */
bool closer_is_backed_up(const struct closer *closer);
