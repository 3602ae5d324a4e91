/*
 * Accounts for the records that a reader missed, because it fell behind or had not begun. They are
 * merged into one loss and one gap, which it gets once there is room.
 */
#pragma once

#include "records/record.h"

struct slow_reader {
	struct record loss; /* each has a time of 0 if there is none */
	struct record gap;
};

static inline bool slow_reader_has_missed(const struct slow_reader *reader)
{
	return reader->loss.time | reader->gap.time;
}

/* For a record that there is no room for. Returns how many hits that was. */
uint64_t slow_reader_miss(struct slow_reader *reader, const struct record *record);
/* Removes and returns the earlier of the two. The reader must have missed something. */
struct record slow_reader_take(struct slow_reader *reader);
