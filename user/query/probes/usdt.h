/* usdt:[PATH:]PROVIDER:NAME, on tracepoints and on other USDT probes. */
#pragma once

#include "query/tree/script.h"

extern const struct probe_type probe_type_usdt;

/* The `parse` hook, which span: shares. */
void parse_tracepoint_probe(struct source *source, const struct probe_parts *parts,
			    struct probe *probe);
