#include "os/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "util/text.h"

static struct clock_shifts own_shifts;

static void parse_shift(const char *line, const char *clock, int64_t *shift)
{
	char *rest;

	if (!text_starts_with(line, clock))
		return;
	*shift = (int64_t)((uint64_t)strtoll(line + strlen(clock), &rest, 10) * SECOND);
	*shift += strtoll(rest, NULL, 10);
}

static void read_own_shifts(void)
{
	FILE *offsets = fopen("/proc/self/timens_offsets", "re");
	char line[128];

	if (!offsets)
		return;
	while (fgets(line, sizeof(line), offsets)) {
		parse_shift(line, "monotonic", &own_shifts.monotonic);
		parse_shift(line, "boottime", &own_shifts.boot);
	}
	fclose(offsets);
}

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

uint64_t clock_now(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_own_shifts);
	return read_clock(CLOCK_MONOTONIC) - own_shifts.monotonic;
}

uint64_t clock_wall(void)
{
	return read_clock(CLOCK_REALTIME);
}

uint64_t clock_cpu_time(pid_t pid)
{
	clockid_t clock;

	return clock_getcpuclockid(pid, &clock) ? 0 : read_clock(clock);
}

/* Takes the tightest of a few readings, in case this thread is preempted during one. */
static int64_t offset_of(clockid_t clock)
{
	uint64_t tightest = UINT64_MAX;
	int64_t offset = 0;

	for (int attempt = 0; attempt < 3; attempt++) {
		const uint64_t before = clock_now(), other = read_clock(clock),
			       spread = clock_now() - before;

		if (spread < tightest) {
			tightest = spread;
			offset = (int64_t)(other - before - spread / 2);
		}
	}
	return offset;
}

int64_t clock_wall_offset(void)
{
	return offset_of(CLOCK_REALTIME);
}

struct clock_offsets clock_read_offsets(void)
{
	const struct clock_offsets seen = { offset_of(CLOCK_BOOTTIME),
					    offset_of(CLOCK_MONOTONIC_RAW) };

	return (struct clock_offsets){ seen.boot - own_shifts.boot,
				       seen.raw - own_shifts.monotonic };
}

bool clock_find_offset(int32_t clock, int64_t wall_offset, const struct clock_offsets *host,
		       const struct clock_shifts *shifts, int64_t *offset)
{
	if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
		*offset = wall_offset;
	else if (shifts && (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE))
		*offset = shifts->monotonic;
	else if (shifts && clock == CLOCK_MONOTONIC_RAW)
		*offset = shifts->monotonic + host->raw;
	else if (shifts && clock == CLOCK_BOOTTIME)
		*offset = shifts->boot + host->boot;
	else
		return false;
	return true;
}

void clock_add_time_of_day(struct buffer *out, uint64_t wall_time, unsigned int digits)
{
	const uint32_t seconds = wall_time % DAY / SECOND;
	char *text = buffer_reserve(out, strlen("09:30:05.120000417"));

	digits_store(text, seconds / 3600, 2);
	text[2] = ':';
	digits_store(text + 3, seconds / 60 % 60, 2);
	text[5] = ':';
	digits_store(text + 6, seconds % 60, 2);
	text[8] = '.';
	digits_store(text + 9, wall_time % SECOND, 9);
	out->length += 9 + digits;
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
