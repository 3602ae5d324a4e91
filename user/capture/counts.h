/* Each tracepoint's hits and losses, which the capture program counts in the kernel. */
#pragma once

#include "capture/program.h"
#include "capture/source.h"

#define NO_SLOT UINT32_MAX

struct tracepoint_counts {
	uint64_t given; /* hits that have gone into the stream, as records or as losses */
	bool has_counted;
	uint32_t slot; /* of its counters in the kernel, or NO_SLOT */
	/* One for each of the kernel's loss counters. See FLAG_SECOND_BANK. */
	struct {
		uint32_t destinations;
		uint64_t reported;
	} banks[LOSS_BANKS];
	VECTOR(uint64_t) other_hits; /* by CPU: in lanes, and in slots that it has given up */
};

/* Set the first, and zero the rest. */
struct hit_counts {
	const struct capture_program *program;
	VECTOR(struct tracepoint_counts *) by_tracepoint; /* by its index; may have NULLs */
	VECTOR(struct tracepoint_counts *) by_slot;       /* likewise */
	unsigned int destinations;                        /* all that any tracepoint has had */
	uint64_t seen_losses;
	uint64_t seen_losses_without_state;
};

void hit_counts_free(struct hit_counts *counts);

/* NULL for a tracepoint that has never been on. */
struct tracepoint_counts *hit_counts_find(const struct hit_counts *counts,
					  const struct tracepoint *tracepoint);
struct tracepoint_counts *hit_counts_add(struct hit_counts *counts,
					 const struct tracepoint *tracepoint);
void hit_counts_take_slot(struct hit_counts *counts, struct tracepoint_counts *tracepoint,
			  uint32_t slot);
void hit_counts_add_hits(struct tracepoint_counts *tracepoint, unsigned int cpu, uint64_t hits);
/* Keeps what the slot has counted, and zeroes it. Its losses must all have been reported. */
void hit_counts_give_up_slot(struct hit_counts *counts, struct tracepoint_counts *tracepoint);

/* Gives one loss record for each set of destinations that has lost anything since the last call. */
void hit_counts_report_losses(struct hit_counts *counts, struct record_stream *stream);
/* As capture_hits_on_cpu and capture_hits_given. */
uint64_t hit_counts_on_cpu(const struct hit_counts *counts,
			   const struct tracepoint_counts *tracepoint, unsigned int cpu);
uint64_t hit_counts_given(const struct hit_counts *counts,
			  const struct tracepoint_counts *tracepoint);
