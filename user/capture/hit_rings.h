/*
 * The rings that the capture program writes to: the notices ring, which carries triggers and
 * requests, and one for each CPU that is or has been online. Any other CPU shares a ring, so that
 * it loses nothing between coming online and getting its own.
 */
#pragma once

#include "capture/events.h"
#include "capture/program.h"
#include "kernel/ring.h"
#include "os/loop.h"

struct hit_ring {
	struct ring ring;
	uint32_t first_cpu; /* of the group that writes to it; see CPU_GROUP_SIZE */
	struct watch watch;
};

/* Set the fields up to `events`, and zero the rest. */
struct hit_rings {
	struct loop *loop;
	const struct capture_program *program;
	const struct capture_events *events;
	struct hit_ring *items;
	size_t count;
	int *own; /* by CPU: the descriptor of its own ring, or 0 */
};

/*
 * Makes those that are missing, for these CPUs. The loop then calls wants_drain as they fill. Close
 * them even after a failure.
 */
int hit_rings_open(struct hit_rings *rings, const bool *is_online);
/* How many CPUs have a ring of their own. */
unsigned int hit_rings_count_cpus(const struct hit_rings *rings);
void hit_rings_close(struct hit_rings *rings);
