/* Time, always in nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/buffer.h"
#include "util/units.h"

/* The clock that BPF programs read: CLOCK_MONOTONIC, outside any time namespace. */
uint64_t clock_now(void);
uint64_t clock_wall(void);
/* How much CPU time a process has used, or 0 if it has been reaped. */
uint64_t clock_cpu_time(pid_t pid);
/* What to add to clock_now() to get wall-clock time. It changes when the clock is set. */
int64_t clock_wall_offset(void);

/* What to add to clock_now() to get each of the host's other clocks. */
struct clock_offsets {
	int64_t boot;
	int64_t raw;
};

struct clock_offsets clock_read_offsets(void);

/* How far a process's time namespace is ahead of the host. */
struct clock_shifts {
	int64_t monotonic; /* the raw and coarse ones too */
	int64_t boot;
};

/* All zeros if the kernel has no time namespaces. */
struct clock_shifts clock_read_shifts(const char *timens_offsets_path);

/*
 * How far the clock with this id, as a process with these `shifts` reads it, is ahead of
 * clock_now(). `host` and `shifts` are NULL if they are not known. False if the offset is unknown.
 */
bool clock_find_offset(int32_t clock, int64_t wall_offset, const struct clock_offsets *host,
		       const struct clock_shifts *shifts, int64_t *offset);

/* UTC, as 09:30:05.120 with that many `digits` after the point. */
void clock_add_time_of_day(struct buffer *out, uint64_t wall_time, unsigned int digits);
/* UTC, as 2026-12-25T09:30:05.120000417Z. */
void clock_add_timestamp(struct buffer *out, uint64_t wall_time);
/* In the unit that suits it, as 1.5s or 250ms. */
void clock_add_duration(struct buffer *out, uint64_t duration);
