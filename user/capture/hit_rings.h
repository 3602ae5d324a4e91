/*
 * The rings that the capture program writes to: one for each CPU, and then the notices ring, which
 * carries triggers and requests.
 */
#pragma once

#include "capture/events.h"
#include "capture/program.h"
#include "kernel/ring.h"
#include "os/loop.h"

struct hit_ring {
	struct ring ring;
	uint32_t cpu;
	struct watch watch;
};

struct hit_rings {
	struct loop *loop;
	struct hit_ring *items;
	size_t count;
};

/* The loop then calls wants_drain as they fill. Close them even after a failure. */
int hit_rings_open(struct hit_rings *rings, const struct capture_program *program,
		   struct loop *loop, const struct capture_events *events);
void hit_rings_close(struct hit_rings *rings);
