/*
 * Makes one stream of several files of the same recording, such as two snaps: a record that more
 * than one of them has is given once, and a span may start in one file and end in another.
 */
#pragma once

#include "trace/reader.h"

struct overlap;

/* Whether the same run of the same recorder wrote both. */
bool facts_share_recording(const struct trace_facts *a, const struct trace_facts *b);
/* Every record will have a site of `first`'s. */
struct overlap *overlap_new(struct trace_reader *first);
void overlap_free(struct overlap *overlap);
/*
 * For each file's latest record, in time order. Returns false for a repeat; may change any other.
 */
bool overlap_take(struct overlap *overlap, const struct trace_reader *file, struct record *record);
