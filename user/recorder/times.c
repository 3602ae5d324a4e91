/* Explicit timestamps, from the clock that the program names to the trace's own. */
#include "recorder/parts.h"

/* The raw clock drifts by at most 0.05% from the others, so this keeps it within 5 us. */
#define OFFSETS_LAST (10 * MILLISECOND)

/* How far the clock, as the program reads it, is ahead of the trace's. False for an unknown one. */
static bool find_offset(struct recorder *recorder, const struct live_thread *thread,
			const struct record *record, int32_t clock, int64_t *offset)
{
	if (record->time > recorder->clocks_read_at + OFFSETS_LAST) {
		recorder->clocks = clock_read_offsets();
		recorder->clocks_read_at = clock_now();
	}
	return clock_find_offset(clock, record->wall_offset, &recorder->clocks,
				 thread->has_shifts ? &thread->shifts : NULL, offset);
}

void recorder_convert_time(struct recorder *recorder, const struct live_thread *thread,
			   struct record *record)
{
	static char payload[MAX_PAYLOAD_SIZE];
	struct record_values values;
	struct value *time = &values.items[record->site->parsed.argument_count];
	int32_t clock;
	int64_t offset;

	if (!record_unpack(record, &values))
		return;
	clock = (int32_t)time[1].bits;
	if (clock == -1 && record->site->is_named)
		time->status = VALUE_NULL;
	else if (time[1].status == VALUE_OK &&
		 find_offset(recorder, thread, record, clock, &offset))
		time->bits -= (uint64_t)offset;
	else
		time->status = VALUE_UNREADABLE;
	record->payload_size = payload_pack(record->site, values.items, payload);
	record->payload = payload;
}
