#include "store/throttle.h"

#include "os/clock.h"

#define BUCKET_SIZE 32
#define REFILL_TIME (60 * SECOND)
#define LONGEST_PAUSE (3600 * SECOND)

bool throttle_take(struct throttle *throttle, uint64_t now)
{
	if (throttle->bucket_full_at < now)
		throttle->bucket_full_at = now;
	if (throttle->bucket_full_at - now > (BUCKET_SIZE - 1) * REFILL_TIME)
		return false;
	throttle->bucket_full_at += REFILL_TIME;
	return true;
}

bool throttle_take_with_backoff(struct throttle *throttle, uint64_t now)
{
	if (now < throttle->last[0] + throttle->pause || !throttle_take(throttle, now)) {
		throttle->has_refused = true;
		return false;
	}
	throttle->last[1] = throttle->last[0];
	throttle->last[0] = now;
	if (throttle->has_refused && throttle->pause)
		throttle->pause =
			2 * throttle->pause < LONGEST_PAUSE ? 2 * throttle->pause : LONGEST_PAUSE;
	else
		throttle->pause =
			throttle->last[1] && now - throttle->last[1] < SECOND ? SECOND : 0;
	throttle->has_refused = false;
	return true;
}
