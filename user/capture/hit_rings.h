/*
 * Makes the capture program's rings, and adds each to the merge as a record source: one for each
 * CPU, and the notices ring, which carries triggers and requests.
 */
#pragma once

#include "capture/hit_source.h"
#include "capture/merge.h"
#include "os/loop.h"

/* Set the first three, which are borrowed, and zero the rest. */
struct hit_rings {
	struct loop *loop;
	struct source_merge *merge;
	struct hit_decoder *decoder;
	struct watched_ring *rings;
	size_t count;
};

/* Close them even after a failure. */
int hit_rings_open(struct hit_rings *rings, const struct capture_program *program);
void hit_rings_close(struct hit_rings *rings);
