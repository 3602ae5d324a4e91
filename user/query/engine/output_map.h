/* Prints maps, in ascending order of value and then of key. */
#pragma once

#include "query/engine/output.h"

/* `entries` are keys, each with its value after it. A `top` or `divisor` of 0 is none. */
void output_map(struct query_output *output, const struct map *map, const struct buffer *entries,
		uint64_t top, uint64_t divisor);
