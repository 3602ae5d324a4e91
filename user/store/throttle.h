/* Limits the rate of snaps that no user asked for. Zeroed, it is ready. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct throttle {
	uint64_t bucket_full_at; /* when its token bucket will have refilled */
	uint64_t last[2];        /* the times of the latest two snaps */
	uint64_t pause;          /* after the latest; it doubles while snaps keep being refused */
	bool has_refused;        /* since the latest */
};

/* Whether a snap may be taken. Allows 32 at once, and one a minute after that. */
bool throttle_take(struct throttle *throttle, uint64_t now);
/* The same, but after two within a second they come 1, 2, 4 ... seconds apart, up to an hour. */
bool throttle_take_with_backoff(struct throttle *throttle, uint64_t now);
