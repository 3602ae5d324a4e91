/* Splits a probe such as usdt:./shop:shop:order, and has its type parse the parts. */
#pragma once

#include "query/tree/script.h"

/* Adds the probe at `offset` to the script, and returns the offset after it. */
uint32_t parse_probe(struct script *script, uint32_t offset);
