/* Decides when a snap that nobody asked for by hand may be taken. Zeroed, it is ready. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct throttle {
	uint64_t allowance_full_at;
	uint64_t last[2]; /* the latest two snaps */
	uint64_t pause;   /* after the latest; it doubles for as long as snaps are held back */
	bool is_holding_back;
};

/* Allows 32 at once, and one a minute after that. */
bool throttle_take_allowance(struct throttle *throttle, uint64_t now);
/* The same, but after two within a second they come 1, 2, 4 ... seconds apart, up to an hour. */
bool throttle_take_turn(struct throttle *throttle, uint64_t now);
