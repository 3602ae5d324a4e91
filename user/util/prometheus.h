/* Prometheus's text format. */
#pragma once

#include "util/buffer.h"

/* The HELP and TYPE lines of a metric. */
void prometheus_begin(struct buffer *out, const char *name, const char *type, const char *help);
/* `start` is what comes before the = sign. Control characters in the value become escapes. */
void prometheus_add_label(struct buffer *out, const char *start, const char *value);
/*
 * tracenote_hits_total, which `counts` and `serve` both give: its heading, and a series up to its
 * `}`.
 */
void prometheus_begin_hits(struct buffer *out);
void prometheus_add_hits_labels(struct buffer *out, const char *recorder, const char *component,
				const char *name);
