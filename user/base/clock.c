#include "base/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/text.h"

static int64_t namespace_offset;

static void read_namespace_offset(void)
{
	FILE *offsets = fopen("/proc/self/timens_offsets", "re");
	char line[128];

	if (!offsets)
		return;
	if (fgets(line, sizeof(line), offsets) && text_starts_with(line, "monotonic")) {
		char *rest;

		namespace_offset = strtoll(line + strlen("monotonic"), &rest, 10) * (int64_t)SECOND;
		namespace_offset += strtoll(rest, NULL, 10);
	}
	fclose(offsets);
}

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

uint64_t clock_now(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_namespace_offset);
	return read_clock(CLOCK_MONOTONIC) - namespace_offset;
}

uint64_t clock_wall(void)
{
	return read_clock(CLOCK_REALTIME);
}

/* Takes the tightest of a few readings, in case this thread is preempted during one. */
int64_t clock_wall_offset(void)
{
	uint64_t tightest = UINT64_MAX;
	int64_t offset = 0;

	for (int attempt = 0; attempt < 3; attempt++) {
		const uint64_t before = clock_now(), wall = clock_wall(),
			       spread = clock_now() - before;

		if (spread < tightest) {
			tightest = spread;
			offset = (int64_t)(wall - before - spread / 2);
		}
	}
	return offset;
}

void clock_add_time_of_day(struct buffer *out, uint64_t wall_time, unsigned int digits)
{
	const uint64_t seconds = wall_time % DAY / SECOND;

	buffer_add_decimal(out, seconds / 3600, 2);
	buffer_add_char(out, ':');
	buffer_add_decimal(out, seconds / 60 % 60, 2);
	buffer_add_char(out, ':');
	buffer_add_decimal(out, seconds % 60, 2);
	buffer_add_char(out, '.');
	buffer_add_decimal(out, wall_time % SECOND, 9);
	out->length -= 9 - digits;
}

void clock_add_timestamp(struct buffer *out, uint64_t wall_time)
{
	/* gmtime_r takes a lock, and the date seldom changes. */
	static __thread uint64_t known_day = UINT64_MAX;
	static __thread char date[16];

	if (wall_time / DAY != known_day) {
		const time_t seconds = (time_t)(wall_time / SECOND);
		struct tm parts;

		strftime(date, sizeof(date), "%Y-%m-%dT", gmtime_r(&seconds, &parts));
		known_day = wall_time / DAY;
	}
	buffer_add_string(out, date);
	clock_add_time_of_day(out, wall_time, 9);
	buffer_add_char(out, 'Z');
}

void clock_add_duration(struct buffer *out, uint64_t duration)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	double value = (double)duration;
	size_t unit = 0;

	for (; value >= 1000 && unit < 3; unit++)
		value /= 1000;
	buffer_printf(out, value < 100 ? "%.3g%s" : "%.0f%s", value, units[unit]);
}
