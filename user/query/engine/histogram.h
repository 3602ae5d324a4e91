/* Prints the value of a hist(), an lhist() or a percentile(). */
#pragma once

#include "query/engine/output.h"

uint64_t histogram_count(const struct map *map, const char *value);
/* `divisor` divides a histogram's counts, and a percentile's values. */
void histogram_print(struct query_output *output, const struct map *map, const char *value,
		     uint64_t divisor);
