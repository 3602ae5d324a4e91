#include "capture/counts.h"

#define LOSS_NO_THREAD_STATE "no kernel memory for the thread"

static uint64_t load(const uint64_t *counter)
{
	return __atomic_load_n(counter, __ATOMIC_ACQUIRE);
}

struct tracepoint_counts *hit_counts_find(const struct hit_counts *counts,
					  const struct tracepoint *tracepoint)
{
	return tracepoint->index < counts->by_tracepoint.count
		       ? counts->by_tracepoint.items[tracepoint->index]
		       : NULL;
}

struct tracepoint_counts *hit_counts_add(struct hit_counts *counts,
					 const struct tracepoint *tracepoint)
{
	vector_reach(&counts->by_tracepoint, tracepoint->index);
	return counts->by_tracepoint.items[tracepoint->index] =
		       memory_copy(&(struct tracepoint_counts){ .slot = NO_SLOT },
				   sizeof(struct tracepoint_counts));
}

static struct hit_counters read_counters(const struct hit_counts *counts,
					 const struct tracepoint_counts *tracepoint,
					 unsigned int cpu)
{
	return tracepoint->slot == NO_SLOT
		       ? (struct hit_counters){ 0 }
		       : capture_program_read_counters(counts->program, tracepoint->slot, cpu);
}

void hit_counts_take_slot(struct hit_counts *counts, struct tracepoint_counts *tracepoint,
			  uint32_t slot)
{
	vector_reach(&counts->by_slot, slot);
	counts->by_slot.items[slot] = tracepoint;
	tracepoint->slot = slot;
}

void hit_counts_add_hits(struct tracepoint_counts *tracepoint, unsigned int cpu, uint64_t hits)
{
	vector_reach(&tracepoint->other_hits, cpu);
	tracepoint->other_hits.items[cpu] += hits;
}

void hit_counts_give_up_slot(struct hit_counts *counts, struct tracepoint_counts *tracepoint)
{
	tracepoint->given = hit_counts_given(counts, tracepoint);
	for (unsigned int cpu = 0; cpu < counts->program->cpu_count; cpu++) {
		const uint64_t hits = hit_counts_on_cpu(counts, tracepoint, cpu);

		if (!hits)
			continue;
		vector_reach(&tracepoint->other_hits, cpu);
		tracepoint->other_hits.items[cpu] = hits;
		capture_program_zero_counters(counts->program, tracepoint->slot, cpu);
	}
	memset(tracepoint->banks, 0, sizeof(tracepoint->banks));
	counts->by_slot.items[tracepoint->slot] = NULL;
	tracepoint->slot = NO_SLOT;
}

uint64_t hit_counts_on_cpu(const struct hit_counts *counts,
			   const struct tracepoint_counts *tracepoint, unsigned int cpu)
{
	const struct hit_counters now = read_counters(counts, tracepoint, cpu);

	return now.counted + now.recorded +
	       (cpu < tracepoint->other_hits.count ? tracepoint->other_hits.items[cpu] : 0);
}

uint64_t hit_counts_given(const struct hit_counts *counts,
			  const struct tracepoint_counts *tracepoint)
{
	uint64_t hits = tracepoint->given;

	for (unsigned int cpu = 0; cpu < counts->program->cpu_count; cpu++)
		hits += read_counters(counts, tracepoint, cpu).counted;
	return hits;
}

static void add_new_losses(const struct hit_counts *counts, struct tracepoint_counts *tracepoint,
			   uint64_t *by_destinations)
{
	for (size_t bank = 0; bank < LOSS_BANKS; bank++) {
		uint64_t lost = 0;

		for (unsigned int cpu = 0; cpu < counts->program->cpu_count; cpu++)
			lost += read_counters(counts, tracepoint, cpu).lost[bank];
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
	vector_for_each(tracepoint, &counts->by_slot) {
		if (*tracepoint)
			add_new_losses(counts, *tracepoint, by_destinations);
	}
	for (unsigned int destinations = 0; destinations <= TO_ANY; destinations++) {
		loss.count = by_destinations[destinations];
		if (loss.count)
			record_stream_give_loss(stream, loss, destinations);
	}
}

void hit_counts_free(struct hit_counts *counts)
{
	vector_for_each(tracepoint, &counts->by_tracepoint) {
		if (*tracepoint)
			vector_free(&(*tracepoint)->other_hits);
		free(*tracepoint);
	}
	vector_free(&counts->by_tracepoint);
	vector_free(&counts->by_slot);
}
