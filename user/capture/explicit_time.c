#include "capture/explicit_time.h"

/* What libtracenote passes as the clock when the program gave no time. */
#define NO_CLOCK (-1)

void explicit_time_convert(struct record *hit, const struct clock_offsets *host,
			   const struct clock_shifts *shifts, char payload[MAX_PAYLOAD_SIZE])
{
	struct record_values values;
	struct value *time = &values.items[hit->site->parsed.argument_count];
	const struct value *clock = time + 1;
	int64_t offset;

	if (!record_unpack(hit, &values))
		return;
	if ((int32_t)clock->bits == NO_CLOCK && hit->site->is_named)
		time->status = VALUE_NULL;
	else if (clock->status == VALUE_OK &&
		 clock_find_offset((int32_t)clock->bits, hit->wall_offset, host, shifts, &offset))
		time->bits -= (uint64_t)offset;
	else
		time->status = VALUE_UNREADABLE;
	hit->payload_size = payload_pack(hit->site, values.items, payload);
	hit->payload = payload;
}
