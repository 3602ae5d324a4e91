/*
 * A record source: something that records come from while recording, such as a program's BPF rings.
 * It yields records in time order, says up to what time it is complete, and accounts for its
 * losses. merge.h joins any number of them into one stream.
 */
#pragma once

#include "records/record.h"

struct live_thread;

/* Where every source puts its records. */
struct record_stream {
	/*
	 * `thread` is NULL unless it is a hit. `destinations` is TO_KERNEL, or enum destination's.
	 */
	void (*take)(void *context, struct record *record, struct live_thread *thread,
		     unsigned int destinations);
	void *context;
	int64_t wall_offset;
	uint64_t last_time;      /* of the last record */
	uint64_t complete_until; /* every source has given all its records from before this */
};

/* What a source has next. It will give no record from before `time`. */
struct source_head {
	uint64_t time;
	/*
	 * Whether a record with that time is ready. If not, the source is complete only up to
	 * `time`, and all sources' later records wait. So a source that reads untrusted memory must
	 * not wait for ever on a half-written record: it skips it, and counts a loss.
	 */
	bool has_record;
};

/* The source has given all that was written to it before this drain began. */
#define SOURCE_EMPTY ((struct source_head){ .time = UINT64_MAX })

/* The first member of the source's own struct. */
struct record_source {
	struct source_head (*peek)(struct record_source *source);
	/*
	 * Gives the record that is ready, and then any number of those that follow it and are no
	 * later than `last`. Returns what peek then would. One call for a run of records keeps the
	 * merge's cost out of each record's.
	 */
	struct source_head (*give)(struct record_source *source, struct record_stream *stream,
				   uint64_t last);
	/* Called at the end of every drain, to report new losses and to free what was read. */
	void (*end_drain)(struct record_source *source, struct record_stream *stream);
};

/*
 * Sets the time of the record that is given next, so that the stream's times always rise.
 *
 * A thread can be preempted between reading the clock and writing its record, which then lands
 * behind a later one. Its hit was still in progress at that later time, so it takes that time.
 * Every timestamp thus lies within its hit, and no buffer is needed for reordering.
 */
static inline void record_stream_stamp(struct record_stream *stream, struct record *record,
				       uint64_t time)
{
	stream->last_time = time > stream->last_time ? time : stream->last_time + 1;
	record->time = stream->last_time;
	record->wall_offset = stream->wall_offset;
}

/* It takes the earliest time that it can, so that it moves no record that a source still has. */
static inline struct record record_stream_make_loss(struct record_stream *stream, struct loss loss)
{
	struct record record = { .kind = RECORD_LOSS, .loss = loss };

	record_stream_stamp(stream, &record, stream->complete_until);
	return record;
}

static inline void record_stream_give_loss(struct record_stream *stream, struct loss loss,
					   unsigned int destinations)
{
	struct record record = record_stream_make_loss(stream, loss);

	stream->take(stream->context, &record, NULL, destinations);
}
