/* The lines about a trace that `format` and `info` both show. */
#pragma once

#include "trace/summary.h"

void describe_trace(const char *path, const struct trace_facts *facts, struct buffer *out);
void describe_time(const char *label, uint64_t wall_time, struct buffer *out);
void describe_open_spans(const struct summary *summary, struct buffer *out);
