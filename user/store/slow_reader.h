/*
 * What a reader that has fallen behind, or has not begun, is still to be told: one loss, and one
 * gap.
 */
#pragma once

#include "trace/record.h"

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
/* The earlier of the two, for a reader that has missed something. */
struct record slow_reader_take(struct slow_reader *reader);
