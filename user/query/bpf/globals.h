/* The counters and settings that a query's programs share with the tracer, which maps them. */
#pragma once

#include "query/ir/ir.h"

#define CLOCK_COUNT 8 /* ids up to CLOCK_BOOTTIME */
#define GLOBAL(member) offsetof(struct query_globals, member)

/*
 * A map that is emptied while probes fire has two banks. The tracer switches the probes to the
 * other bank before it reads the first. An update adds 2 to `state`, whose low bit is the bank, and
 * adds 2 to that bank's `finished` afterwards, so the tracer can tell when the last one is over.
 */
struct map_state {
	uint64_t state;
	uint64_t finished[2];
	uint64_t refusals;  /* updates that found the map full */
	uint64_t unused[4]; /* fills a cache line */
};

struct query_globals {
	uint64_t is_stopped;
	uint64_t status; /* given to exit(); not a message, as a full ring would lose that */
	uint64_t start_time;
	int64_t clock_offsets[1 + CLOCK_COUNT]; /* by INPUT_CLOCK */
	uint64_t faults[FAULT_COUNT];
	struct map_state maps[QUERY_MAX_MAPS];
	uint64_t zeros[MAP_MAX_VALUE_WORDS]; /* a new entry's value */
};
