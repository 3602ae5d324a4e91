/* Reads the kernel's counters of hits and losses. */
#include "capture/captured.h"

static uint64_t load(const uint64_t *counter)
{
	return __atomic_load_n(counter, __ATOMIC_ACQUIRE);
}

static const struct hit_counters *counters_of(const struct capture *capture, size_t slot,
					      unsigned int cpu)
{
	return &capture->counters[(size_t)cpu * MAX_SLOTS + slot];
}

bool capture_has_counted(const struct capture *capture, const struct tracepoint *tracepoint)
{
	const uint32_t number = slot_index_get(&capture->slot_of_tracepoint, tracepoint->index);

	return number && capture->slots.items[number - 1].has_counted;
}

uint64_t capture_hits_on_cpu(const struct capture *capture, const struct tracepoint *tracepoint,
			     unsigned int cpu)
{
	const uint32_t number = slot_index_get(&capture->slot_of_tracepoint, tracepoint->index);
	const struct hit_counters *counters = number ? counters_of(capture, number - 1, cpu) : NULL;

	return counters ? load(&counters->counted) + load(&counters->recorded) : 0;
}

uint64_t capture_hits_given(const struct capture *capture, const struct tracepoint *tracepoint)
{
	const uint32_t number = slot_index_get(&capture->slot_of_tracepoint, tracepoint->index);
	uint64_t hits = number ? capture->slots.items[number - 1].given : 0;

	for (unsigned int cpu = 0; number && cpu < capture->cpu_count; cpu++)
		hits += load(&counters_of(capture, number - 1, cpu)->counted);
	return hits;
}

static void collect_slot(struct capture *capture, size_t index, uint64_t *by_destinations)
{
	struct tracepoint_slot *slot = &capture->slots.items[index];

	for (size_t bank = 0; bank < ARRAY_SIZE(slot->banks); bank++) {
		uint64_t lost = 0;

		for (unsigned int cpu = 0; cpu < capture->cpu_count; cpu++)
			lost += load(&counters_of(capture, index, cpu)->lost[bank]);
		lost -= slot->banks[bank].reported;
		slot->banks[bank].reported += lost;
		slot->given += lost;
		by_destinations[slot->banks[bank].destinations] += lost;
	}
}

void capture_collect_losses(struct capture *capture)
{
	const struct capture_events *events = &capture->options.events;
	const uint64_t losses = load(&capture->state->losses) - capture->seen_losses;
	const uint64_t stateless =
		load(&capture->state->losses_without_state) - capture->seen_losses_without_state;
	uint64_t by_destinations[TO_ANY + 1];

	if (!losses)
		return;
	capture->seen_losses += losses;
	capture->seen_losses_without_state += stateless;
	memset(by_destinations, 0, sizeof(by_destinations));
	for (size_t i = 0; i < capture->slots.count; i++)
		collect_slot(capture, i, by_destinations);
	for (unsigned int destinations = 0; destinations <= TO_ANY; destinations++) {
		const struct loss loss = { .count = by_destinations[destinations],
					   .cause = stateless >= losses
							    ? "no kernel memory for the thread"
							    : LOSS_RING_FULL };
		struct record record;

		if (!loss.count)
			continue;
		record = capture_make_loss(capture, loss);
		events->record(events->context, &record, NULL, destinations);
	}
}
