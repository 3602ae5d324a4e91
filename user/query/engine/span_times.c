#include "query/engine/span_times.h"

static void keep_split(struct span_sink *sink, const struct span *span)
{
	struct span_times *times = container_of(sink, struct span_times, sink);
	const uint64_t start = (uint64_t)span->start - (uint64_t)span->thread->source->wall_offset;

	times->has_paired_request |= span->is_keyed && !span->cut;
	vector_push(&times->closed, (struct closed_split){ start, time_split_of(span) });
}

void span_times_take(struct span_times *times, const struct trace_source *source,
		     const struct record *record)
{
	if (!times->pairing) {
		times->sink.ended = keep_split;
		times->pairing = pairing_new(&times->sink);
	}
	times->closed.count = 0;
	times->has_paired_request = false;
	pairing_take(times->pairing, source, record, CHOSEN);
}

struct time_split span_times_read(struct span_times *times, uint64_t start)
{
	struct closed_split *found = NULL;

	vector_for_each(closed, &times->closed)
		found = closed->start == start ? closed : found;
	/*
	 * The pairing follows more tracepoints than the script, and one of those has cut the span.
	 */
	if (!found) {
		vector_push(&times->closed, (struct closed_split){ start, { .unknown = 1 } });
		found = &times->closed.items[times->closed.count - 1];
	}
	times->incomplete += !found->was_read && found->split.unknown;
	found->was_read = true;
	return found->split;
}

void span_times_free(struct span_times *times)
{
	if (times->pairing)
		pairing_finish(times->pairing, UINT64_MAX);
	vector_free(&times->closed);
}
