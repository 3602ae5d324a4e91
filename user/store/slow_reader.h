/*
 * Accounts for the records that a reader missed, because it fell behind or had not begun. They are
 * merged into one gap and a loss for each account, which it gets once there is room.
 */
#pragma once

#include "records/tally.h"

struct slow_reader {
	/* Each has a time of 0 if there is none. */
	struct record losses[KERNEL_SOURCE_COUNT + 1]; /* the last is of hits */
	struct record gap;
	bool has_missed;
};

static inline bool slow_reader_has_missed(const struct slow_reader *reader)
{
	return reader->has_missed;
}

/* For a record that there is no room for. Returns how many hits that was. */
uint64_t slow_reader_miss(struct slow_reader *reader, const struct record *record);
/* Removes and returns the earliest of them. The reader must have missed something. */
struct record slow_reader_take(struct slow_reader *reader);
