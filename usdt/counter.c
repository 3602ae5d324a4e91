/* Counter tracks. Every record says what its track is, since a tracer may attach at any time. */
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "named_site.h"

#define ABOUT_TRACK " (unit \"%s\", multiplier %d, incremental %d)"

enum value_type {
	NO_VALUE,
	INTEGER,
	SINGLE,
	DOUBLE,
};

struct tn_counter {
	enum value_type type;
	int64_t integer;
	double real;
	bool has_time;
	int clock;
	uint64_t time;
	int32_t multiplier;
	bool is_incremental;
	const char *unit; /* after the name */
	char name[];
};

struct tn_counter *tn_counter_new(const char *name, const char *unit, int32_t multiplier,
				  uint32_t flags)
{
	const int saved_errno = errno;
	struct tn_counter *counter;
	size_t name_size, unit_size;

	if (!name || !*name || multiplier < 1 || (flags & ~TN_COUNTER_INCREMENTAL))
		return NULL;
	unit = unit ? unit : "";
	name_size = strlen(name) + 1;
	unit_size = strlen(unit) + 1;
	counter = calloc(1, sizeof(*counter) + name_size + unit_size);
	errno = saved_errno;
	if (!counter)
		return NULL;
	counter->multiplier = multiplier;
	counter->is_incremental = flags & TN_COUNTER_INCREMENTAL;
	memcpy(counter->name, name, name_size);
	counter->unit = memcpy(counter->name + name_size, unit, unit_size);
	return counter;
}

void tn_counter_free(struct tn_counter *counter)
{
	const int saved_errno = errno;

	free(counter);
	errno = saved_errno;
}

struct tn_counter *tn_counter_timestamp(struct tn_counter *counter, uint64_t ns, int clock)
{
	if (counter) {
		counter->has_time = true;
		counter->time = ns;
		counter->clock = clock;
	}
	return counter;
}

static struct tn_counter *set_value(struct tn_counter *counter, enum value_type type,
				    int64_t integer, double real)
{
	if (counter) {
		counter->type = type;
		counter->integer = integer;
		counter->real = real;
	}
	return counter;
}

struct tn_counter *tn_counter_value_i32(struct tn_counter *counter, int32_t value)
{
	return set_value(counter, INTEGER, value, 0);
}

struct tn_counter *tn_counter_value_i64(struct tn_counter *counter, int64_t value)
{
	return set_value(counter, INTEGER, value, 0);
}

struct tn_counter *tn_counter_value_float(struct tn_counter *counter, float value)
{
	return set_value(counter, SINGLE, 0, value);
}

struct tn_counter *tn_counter_value_double(struct tn_counter *counter, double value)
{
	return set_value(counter, DOUBLE, 0, value);
}

static bool is_supported_clock(int clock)
{
	return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE ||
	       clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE ||
	       clock == CLOCK_MONOTONIC_RAW || clock == CLOCK_BOOTTIME;
}

#define FIRE(conversion, number)                                                             \
	do {                                                                                 \
		__typeof__(number) value = (number);                                         \
		NAMED_SITE_AT(counter->time, clock, COUNTER, "counter",                      \
			      "%s = " conversion ABOUT_TRACK, name, value, unit, multiplier, \
			      incremental);                                                  \
	} while (0)

static void fire(const struct tn_counter *counter, int clock)
{
	const char *name = counter->name, *unit = counter->unit;
	const int32_t multiplier = counter->multiplier;
	const bool incremental = counter->is_incremental;

	if (counter->type == INTEGER)
		FIRE("%" PRId64, counter->integer);
	else if (counter->type == SINGLE)
		FIRE("%g", (float)counter->real);
	else
		FIRE("%.15g", counter->real);
}

int tn_counter_emit(struct tn_counter *counter)
{
	const bool has_time = counter && counter->has_time;

	if (!counter)
		return -EINVAL;
	counter->has_time = false;
	if (counter->type == NO_VALUE || (has_time && !is_supported_clock(counter->clock)))
		return -EINVAL;
	fire(counter, has_time ? counter->clock : NO_CLOCK);
	return 0;
}
