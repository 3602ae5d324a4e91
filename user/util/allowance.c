#include "util/allowance.h"

void allowance_refill(struct allowance *allowance, uint64_t now, unsigned int divisor)
{
	const uint64_t earned = (now - allowance->refilled_at) / divisor;

	allowance->spent -= earned < allowance->spent ? earned : allowance->spent;
	allowance->refilled_at = now;
}

bool allowance_spend(struct allowance *allowance, uint64_t time, uint64_t maximum)
{
	allowance->spent = allowance->spent + time < maximum ? allowance->spent + time : maximum;
	return allowance->spent < maximum;
}
