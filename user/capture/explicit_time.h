/*
 * A timed hit's last two values are a time and its clock. This puts that time on the trace's clock.
 */
#pragma once

#include "os/clock.h"
#include "records/record.h"

/* The first two are as for clock_find_offset. The hit's new payload is made in `payload`. */
void explicit_time_convert(struct record *hit, const struct clock_offsets *host,
			   const struct clock_shifts *shifts, char payload[MAX_PAYLOAD_SIZE]);
