/* The record source for lanes. It merges their rings, and accounts for what was overwritten. */
#pragma once

#include "capture/threads.h"
#include "lane/lane.h"
#include "util/allowance.h"
#include "util/heap.h"

#define LOSS_INVALID_RECORD "invalid record in the lane"

/* Turns readings of the CPU's counter into times, along the line through two anchors. */
struct lane_clock {
	struct lane_anchor from, to;
	uint64_t scale; /* ns for each tick, with 32 bits of fraction */
	bool is_fixed;  /* or else each drain takes a new anchor */
};

/* Call lane_source_init, and then keep the first few members up to date. */
struct lane_source {
	struct record_source base;
	VECTOR(struct lane *) lanes;
	unsigned int
		streamed; /* the destinations that must get every record, as they are no history */
	struct lane_clock clock;

	struct live_threads *threads;
	uint64_t next_drain;
	uint64_t rests_until; /* it has used its share of the CPU on records for the history */
	struct allowance work;
	uint64_t began;       /* the drain */
	uint64_t latest_time; /* that a record of this drain can have */
	stream_heap ready;
	uint64_t unread[TO_ANY + 1]; /* by destinations, since the last loss record */
	uint64_t invalid[TO_ANY + 1];
	struct lane_anchor next_from;
	char payload[MAX_PAYLOAD_SIZE];
};

void lane_source_init(struct lane_source *source, struct live_threads *threads);
void lane_source_free(struct lane_source *source);
/* Its reader must be open. It stays the caller's, who removes it. */
void lane_source_add(struct lane_source *source, struct lane *lane);
void lane_source_remove(struct lane_source *source, const struct lane *lane);
/* For records from a time that has passed. */
void lane_source_fix_clock(struct lane_source *source, struct lane_anchor from,
			   struct lane_anchor to);
