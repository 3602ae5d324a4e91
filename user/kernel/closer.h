/* Closes links in the background, in the order given, and tells when it has. */
#pragma once

#include "os/loop.h"

struct closer;

struct closer *closer_new(struct loop *loop);
/* Runs the loop until all are closed. If the kernel has stopped, the helper is left to finish. */
void closer_free(struct closer *closer);

void closer_add(struct closer *closer, int link);
/* Sets about those that were added. */
void closer_begin(struct closer *closer);
/*
 * Calls `done`, maybe at once, when those added so far are closed; or with `may_give_up`, when the
 * kernel has closed none for a while.
 */
void closer_when_done(struct closer *closer, bool may_give_up, void (*done)(void *context),
		      void *context);
/* Whether so many wait behind one that is stuck that no more should be made. */
bool closer_is_choked(const struct closer *closer);
