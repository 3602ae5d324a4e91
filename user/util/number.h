/* Numbers as people type them. Each function takes the whole string or returns false. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/units.h"

/* Decimal, or hexadecimal after 0x. */
bool number_parse(const char *text, int64_t minimum, int64_t maximum, int64_t *number);
/* Bytes, with an optional k, m or g. */
bool number_parse_size(const char *text, uint64_t *bytes);
/* A number, which may have a fraction, and ns, us, ms, s, m, h or d. */
bool number_parse_duration(const char *text, uint64_t *nanoseconds);
