#include "spans/time_split.h"

struct time_split time_split_between(struct times_reading from, struct times_reading to,
				     uint64_t duration)
{
	const struct time_split unknown = { .unknown = duration };
	uint64_t known, runnable, blocked;

	/* The counting began, or began again, in between. */
	if (from.times.since != to.times.since && to.times.since >= from.time)
		from = (struct times_reading){ to.times.since, { to.times.since } };
	known = to.time - from.time;
	runnable = to.times.runnable - from.times.runnable;
	blocked = to.times.blocked - from.times.blocked;
	/* It can fail to fit if the thread was preempted between its times and its hit. */
	if (!to.times.since || from.times.since != to.times.since || known > duration ||
	    runnable > known || blocked > known - runnable)
		return unknown;
	return (struct time_split){ known - runnable - blocked, runnable, blocked,
				    duration - known };
}

struct time_split time_split_of(const struct span *span)
{
	const struct record *entry = &span->entry, *exit = span->exit;
	const uint64_t offset = span->thread->source->wall_offset;

	if (span->cut || !exit->thread->times.since ||
	    (int64_t)((uint64_t)span->start - offset) > (int64_t)entry->time ||
	    (int64_t)((uint64_t)span->end - offset) < (int64_t)exit->time)
		return (struct time_split){ .unknown = span_duration(span) };
	return time_split_between((struct times_reading){ entry->time, span->entry_times },
				  (struct times_reading){ exit->time, exit->thread->times },
				  span_duration(span));
}

void time_split_add(struct time_split *sum, const struct time_split *more)
{
	sum->running += more->running;
	sum->runnable += more->runnable;
	sum->blocked += more->blocked;
	sum->unknown += more->unknown;
}

void time_split_add_json(struct json *json, const struct time_split *split)
{
	json_unsigned(json, "running_ns", split->running);
	json_unsigned(json, "runnable_ns", split->runnable);
	json_unsigned(json, "blocked_ns", split->blocked);
	json_unsigned(json, "unknown_ns", split->unknown);
}
