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
	const uint64_t count =
		record->kind == RECORD_LOSS ? record->loss.count : record->kind == RECORD_HIT;

	if (record->kind == RECORD_LOSS && record->loss.gap) {
		widen_gap(&reader->gap, record);
		return 0;
	}
	reader->loss.kind = RECORD_LOSS;
	reader->loss.time = record->time;
	reader->loss.wall_offset = record->wall_offset;
	reader->loss.loss.count += count;
	reader->loss.loss.cause = "reader too slow";
	return count;
}

struct record slow_reader_take(struct slow_reader *reader)
{
	const bool is_gap_first =
		reader->gap.time && (!reader->loss.time || reader->gap.time < reader->loss.time);
	struct record *first = is_gap_first ? &reader->gap : &reader->loss;
	const struct record taken = *first;

	*first = (struct record){ 0 };
	return taken;
}
