/*
 * The record source for one ring of the capture program. It checks each message, and turns it into
 * a hit's record, a change to a thread, or an event. One that fails the check counts as a loss.
 */
#pragma once

#include "capture/origins.h"
#include "capture/slots.h"
#include "kernel/ring.h"

#define LOSS_INVALID_MESSAGE "invalid message from the kernel"

/* What the sources of all rings share. The pointers are borrowed. */
struct hit_decoder {
	const struct capture_events *events;
	const struct slots *slots;
	struct live_threads *threads;
	struct origins *origins;
	char payload[MAX_PAYLOAD_SIZE]; /* of the last record */
};

struct hit_source {
	struct record_source source;
	struct ring ring;
	struct hit_decoder *decoder;
	uint32_t cpu;
	uint64_t refused; /* messages, since the last loss record */
};

/* The caller then opens its `ring`. */
void hit_source_init(struct hit_source *source, struct hit_decoder *decoder, uint32_t cpu);
