/* Each tracepoint's hits and losses, which the capture program counts in the kernel. */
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
/* Gives one loss record for each set of destinations that has lost anything since the last call. */
void hit_counts_report_losses(struct hit_counts *counts, struct record_stream *stream);
/* As capture_hits_on_cpu and capture_hits_given. */
uint64_t hit_counts_on_cpu(const struct hit_counts *counts, uint32_t slot, unsigned int cpu);
uint64_t hit_counts_given(const struct hit_counts *counts, uint32_t slot);
