/* Numbers in right-aligned columns. One that does not fit still has a space before it. */
#pragma once

#include "os/clock.h"

#define WIDE 13
#define NARROW 10

static inline void column_number(struct buffer *out, int width, uint64_t number)
{
	buffer_printf(out, " %*llu", width - 1, (unsigned long long)number);
}

static inline void column_microseconds(struct buffer *out, int width, uint64_t nanoseconds)
{
	buffer_printf(out, " %*.1f", width - 1, (double)nanoseconds / MICROSECOND);
}
