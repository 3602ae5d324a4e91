/*
 * The kernel sends an event for each file that a followed process maps as code. The events show
 * which loads stop for ptrace, and which files came and went between two scans.
 */
#pragma once

#include "follow/lifecycle.h"
#include "follow/objects.h"
#include "follow/tracee.h"

/* How long a loader may take over one file. */
#define LOAD_TIMEOUT SECOND

typedef VECTOR(struct mapping_notice) mmap_event_vector;

/* Sorts the kernel's events into a queue for each process. Fill in `lifecycle` and `objects`. */
struct mmap_events {
	struct lifecycle *lifecycle;
	const struct followed_objects *objects;
	struct mmap_queue *queues; /* by pid */
	mmap_event_vector early;   /* of processes that have no queue yet */
};

/* Empties the kernel's ring into the queues. */
void mmap_events_read(struct mmap_events *events);
void mmap_events_free(struct mmap_events *events);

/* The events of one process that no scan has accounted for. It starts with any that came early. */
struct mmap_queue *mmap_queue_new(struct mmap_events *events, const struct tracee *tracee);
void mmap_queue_free(struct mmap_queue *queue);
bool mmap_queue_is_empty(const struct mmap_queue *queue);
/* Whether the process stops for ptrace before any of the object's code runs. */
bool mmap_queue_stops_for(const struct mmap_queue *queue, const struct object *object);
/* Whether it has mapped a file whose semaphores are at risk. */
bool mmap_queue_has_risky_file(const struct mmap_queue *queue);
/*
 * Drops the events that a scan accounts for, which began at `before` and found `mappings`. With
 * `is_final`, no time is allowed for a mapping to show up. Returns when the process mapped a file
 * whose hits may have been missed, or 0.
 */
uint64_t mmap_queue_reconcile(struct mmap_queue *queue, const mapping_vector *mappings,
			      uint64_t before, bool is_final);
