#include "capture/counts.h"

#include <sys/param.h>

#define LOSS_NO_THREAD_STATE "no kernel memory for the thread"

static uint64_t load(const uint64_t *counter)
{
	return __atomic_load_n(counter, __ATOMIC_ACQUIRE);
}

static const struct hit_counters *counters_of(const struct hit_counts *counts, size_t slot,
					      unsigned int cpu)
{
	return &counts->program->counters[(size_t)cpu * MAX_SLOTS + slot];
}

void hit_counts_set_destinations(struct hit_counts *counts, uint32_t slot, unsigned int bank,
				 uint32_t destinations)
{
	counts->tracepoint_count = MAX(counts->tracepoint_count, slot + 1);
	counts->tracepoints[slot].banks[bank].destinations = destinations;
	counts->tracepoints[slot].has_counted |= destinations != 0;
	counts->destinations |= destinations;
}

uint64_t hit_counts_on_cpu(const struct hit_counts *counts, uint32_t slot, unsigned int cpu)
{
	const struct hit_counters *counters = counters_of(counts, slot, cpu);

	return load(&counters->counted) + load(&counters->recorded);
}

uint64_t hit_counts_given(const struct hit_counts *counts, uint32_t slot)
{
	uint64_t hits = counts->tracepoints[slot].given;

	for (unsigned int cpu = 0; cpu < counts->program->cpu_count; cpu++)
		hits += load(&counters_of(counts, slot, cpu)->counted);
	return hits;
}

static void add_new_losses(struct hit_counts *counts, size_t slot, uint64_t *by_destinations)
{
	struct tracepoint_counts *tracepoint = &counts->tracepoints[slot];

	for (size_t bank = 0; bank < LOSS_BANKS; bank++) {
		uint64_t lost = 0;

		for (unsigned int cpu = 0; cpu < counts->program->cpu_count; cpu++)
			lost += load(&counters_of(counts, slot, cpu)->lost[bank]);
		lost -= tracepoint->banks[bank].reported;
		tracepoint->banks[bank].reported += lost;
		tracepoint->given += lost;
		by_destinations[tracepoint->banks[bank].destinations] += lost;
	}
}

void hit_counts_report_losses(struct hit_counts *counts, struct record_stream *stream)
{
	const struct capture_state *state = counts->program->state;
	const uint64_t losses = load(&state->losses) - counts->seen_losses;
	const uint64_t without_state =
		load(&state->losses_without_state) - counts->seen_losses_without_state;
	struct loss loss = { .cause = without_state >= losses ? LOSS_NO_THREAD_STATE
							      : LOSS_RING_FULL };
	uint64_t by_destinations[TO_ANY + 1] = { 0 };

	if (!losses)
		return;
	counts->seen_losses += losses;
	counts->seen_losses_without_state += without_state;
	for (size_t slot = 0; slot < counts->tracepoint_count; slot++)
		add_new_losses(counts, slot, by_destinations);
	for (unsigned int destinations = 0; destinations <= TO_ANY; destinations++) {
		loss.count = by_destinations[destinations];
		if (loss.count)
			record_stream_give_loss(stream, loss, destinations);
	}
}

void hit_counts_init(struct hit_counts *counts, const struct capture_program *program)
{
	*counts = (struct hit_counts){
		.program = program,
		.tracepoints = memory_zeroed(MAX_SLOTS, sizeof(*counts->tracepoints)),
	};
}

void hit_counts_free(struct hit_counts *counts)
{
	free(counts->tracepoints);
}
