/*
 * Limits the time that one kind of work takes: to a maximum at a stretch, and to a share of all
 * time in the long run. A zeroed allowance is full.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct allowance {
	uint64_t spent;
	uint64_t refilled_at;
};

/* Gives back 1/`divisor` of the time that has passed since the last refill. */
void allowance_refill(struct allowance *allowance, uint64_t now, unsigned int divisor);
/* Returns whether any of `maximum` is left. */
bool allowance_spend(struct allowance *allowance, uint64_t time, uint64_t maximum);
