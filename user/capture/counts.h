/*
 * Each tracepoint's hits and losses, which the capture program counts in the kernel. It counts a
 * loss by tracepoint and not by ring, so this is a record source of its own, with only losses.
 */
#pragma once

#include "capture/program.h"
#include "capture/source.h"

struct tracepoint_counts {
	uint64_t given; /* hits that have gone into the stream, as records or as losses */
	bool has_counted;
	/* One for each of the kernel's loss counters. See FLAG_SECOND_BANK. */
	struct {
		uint32_t destinations;
		uint64_t reported;
	} banks[LOSS_BANKS];
};

struct hit_counts {
	struct record_source source;
	const struct capture_program *program;
	struct tracepoint_counts *tracepoints; /* by slot; they never move */
	size_t tracepoint_count;
	unsigned int destinations; /* all that any tracepoint has had */
	uint64_t seen_losses;
	uint64_t seen_losses_without_state;
};

void hit_counts_init(struct hit_counts *counts, const struct capture_program *program);
void hit_counts_free(struct hit_counts *counts);

/* From now on, the slot's losses in that bank are charged to `destinations`. */
void hit_counts_set_destinations(struct hit_counts *counts, uint32_t slot, unsigned int bank,
				 uint32_t destinations);
/* As capture_hits_on_cpu and capture_hits_given. */
uint64_t hit_counts_on_cpu(const struct hit_counts *counts, uint32_t slot, unsigned int cpu);
uint64_t hit_counts_given(const struct hit_counts *counts, uint32_t slot);
