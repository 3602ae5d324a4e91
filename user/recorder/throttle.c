#include "recorder/throttle.h"

#include "os/clock.h"

#define ALLOWANCE 32
#define REFILL_TIME (60 * SECOND)
#define LONGEST_PAUSE (3600 * SECOND)

bool throttle_take_allowance(struct throttle *throttle, uint64_t now)
{
	if (throttle->allowance_full_at < now)
		throttle->allowance_full_at = now;
	if (throttle->allowance_full_at - now > (ALLOWANCE - 1) * REFILL_TIME)
		return false;
	throttle->allowance_full_at += REFILL_TIME;
	return true;
}

bool throttle_take_turn(struct throttle *throttle, uint64_t now)
{
	if (now < throttle->last[0] + throttle->pause || !throttle_take_allowance(throttle, now)) {
		throttle->is_holding_back = true;
		return false;
	}
	throttle->last[1] = throttle->last[0];
	throttle->last[0] = now;
	if (throttle->is_holding_back && throttle->pause)
		throttle->pause =
			2 * throttle->pause < LONGEST_PAUSE ? 2 * throttle->pause : LONGEST_PAUSE;
	else
		throttle->pause =
			throttle->last[1] && now - throttle->last[1] < SECOND ? SECOND : 0;
	throttle->is_holding_back = false;
	return true;
}
