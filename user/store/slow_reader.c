#include "store/slow_reader.h"

/* Makes `gap` end where `next` does, and cover both. */
static void widen_gap(struct record *gap, const struct record *next)
{
	const struct record earlier = *gap;
	const uint64_t reach = next->time - earlier.time + earlier.loss.gap;

	*gap = *next;
	if (!earlier.time)
		return;
	gap->loss.gap = reach > next->loss.gap ? reach : next->loss.gap;
	gap->loss.pid = earlier.loss.pid == next->loss.pid ? next->loss.pid : 0;
	if (strcmp(earlier.loss.cause, next->loss.cause) != 0)
		gap->loss.cause = "several causes";
}

uint64_t slow_reader_miss(struct slow_reader *reader, const struct record *record)
{
	const enum kernel_source source = record_kernel_source(record);
	const uint64_t count = record_is_loss(record) ? record->loss.count : 1;
	struct record *loss = &reader->losses[source];

	/* States and crashes are counted in no totals, and their snap has them. */
	if (record_is_thread_state(record))
		return 0;
	reader->has_missed = true;
	if (record->kind == RECORD_LOSS && record->loss.gap) {
		widen_gap(&reader->gap, record);
		return 0;
	}
	loss->kind = record_is_kernel(record) ? RECORD_KERNEL_LOSS : RECORD_LOSS;
	loss->time = record->time;
	loss->wall_offset = record->wall_offset;
	loss->loss.count += count;
	loss->loss.source = source;
	loss->loss.cause = "reader too slow";
	return record_is_kernel(record) ? 0 : count;
}

struct record slow_reader_take(struct slow_reader *reader)
{
	struct record *first = &reader->gap, taken;
	size_t waiting = first->time != 0;

	for (struct record *loss = reader->losses;
	     loss < reader->losses + ARRAY_SIZE(reader->losses); loss++) {
		waiting += loss->time != 0;
		if (loss->time && (!first->time || loss->time <= first->time))
			first = loss;
	}
	taken = *first;
	*first = (struct record){ 0 };
	reader->has_missed = waiting > 1;
	return taken;
}
