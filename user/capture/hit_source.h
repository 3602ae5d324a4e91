/*
 * The record source for the capture program's rings. It checks each message, and turns it into a
 * hit's record, a change to a thread, or an event. One that fails the check counts as a loss.
 *
 * All the rings are one source, which orders them itself. In a flood on several CPUs the earliest
 * ring changes at nearly every record, and a call from the merge for each would cost a sixth more.
 */
#pragma once

#include "capture/hit_rings.h"
#include "capture/origins.h"
#include "capture/slots.h"

#define LOSS_INVALID_MESSAGE "invalid message from the kernel"

/* What the source borrows. */
struct hit_source_parts {
	const struct capture_events *events;
	const struct hit_rings *rings;
	const struct slots *slots;
	struct hit_counts *counts;
	struct live_threads *threads;
	struct origins *origins;
};

struct record_source *hit_source_new(const struct hit_source_parts *parts);
/* Takes NULL too. */
void hit_source_free(struct record_source *source);
