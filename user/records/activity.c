#include "records/activity.h"

const char *cause_name(enum cause cause)
{
	static const char *const names[CAUSE_COUNT] = {
		"cpu",   "runqueue", "throttled", "lock",    "file",   "network", "pipe",    "poll",
		"sleep", "fault",    "child",     "stopped", "queued", "other",   "unknown",
	};

	return names[cause];
}

const char *cause_state_name(enum cause cause)
{
	return cause == CAUSE_CPU ? "running" : cause_is_runnable(cause) ? "runnable" : "blocked";
}
