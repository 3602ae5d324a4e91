#include "lane/source.h"

#include <sys/param.h>

#include "lane/threads.h"

#define SCALE_BITS 32
/* The rate is taken over at least this long, so that the anchors' error hardly shows in it. */
#define MIN_ANCHOR_DISTANCE (10 * MILLISECOND)
#define COUNT_INTERVAL SECOND
/* A writer cannot wake the tracer without a system call, so the rings are polled. */
#define BUSY_INTERVAL MILLISECOND
#define STREAMING_INTERVAL (5 * MILLISECOND)
/* For the history alone, it reads at full speed for so long, and then takes this share of a CPU. */
#define MAX_WORK (250 * MILLISECOND)
#define WORK_DIVISOR 40
#define MAX_REST SECOND
#define SEQUENCE_MASK ((1 << (TRAILER_END - TRAILER_SEQUENCE)) - 1)

/* ---- Time ---- */

static void set_scale(struct lane_clock *clock)
{
	const uint64_t ticks = clock->to.ticks - clock->from.ticks;

	clock->scale = ((unsigned __int128)(clock->to.time - clock->from.time) << SCALE_BITS) /
		       (ticks ? ticks : 1);
}

void lane_source_fix_clock(struct lane_source *source, struct lane_anchor from,
			   struct lane_anchor to)
{
	source->clock = (struct lane_clock){ from, to, .is_fixed = true };
	set_scale(&source->clock);
}

/* Records are from between two anchors, so the clock's being slewed adds no lasting error. */
static void advance_clock(struct lane_source *source)
{
	struct lane_clock *clock = &source->clock;

	if (clock->is_fixed)
		return;
	if (clock->to.time > source->next_from.time + MIN_ANCHOR_DISTANCE) {
		clock->from = source->next_from;
		source->next_from = clock->to;
	}
	clock->to = lane_take_anchor(clock_now);
	set_scale(clock);
}

/* A time that cannot be right must not hold its ring up, so it becomes the earliest one. */
static ALWAYS_INLINE uint64_t time_of(const struct lane_source *source, const struct lane *lane,
				      uint64_t ticks)
{
	const struct lane_clock *clock = &source->clock;
	const uint64_t time =
		UNLIKELY(lane->uses_clock)
			? ticks - (uint64_t)lane->shifts.monotonic
			: clock->to.time + (uint64_t)((__int128)(int64_t)(ticks - clock->to.ticks) *
							      clock->scale >>
						      SCALE_BITS);

	return LIKELY(time <= source->latest_time) ? time : 0;
}

/* ---- Accounts ---- */

static void add_hits(void *context, uint32_t number, uint32_t row, struct lane_counters added)
{
	const struct lane *lane = context;
	struct tracepoint_counts *counts = lane->sites.items[number].counts;

	if (!counts)
		return;
	hit_counts_add_hits(counts, row < lane->cpu_count ? row : 0,
			    added.counted + added.recorded);
	counts->given += added.counted;
}

static void settle_accounts(struct lane_source *source, struct lane *lane)
{
	for (uint32_t i = 1; i < lane->sites.count; i++) {
		const struct numbered_site *numbered = &lane->sites.items[i];
		int64_t *unread = &lane->reader.unread[i];

		if (!numbered->counts)
			continue;
		/* A thread was killed between writing a record and counting it. */
		if (*unread < 0 && lane->is_closing)
			hit_counts_add_hits(numbered->counts, 0, -(uint64_t)*unread);
		if (*unread <= 0)
			continue;
		numbered->counts->given += *unread;
		source->unread[numbered->last_recorded] += *unread;
		*unread = 0;
	}
}

static void read_lane(struct lane_source *source, struct lane *lane)
{
	const bool counts = lane->needs_count || lane->is_closing ||
			    source->began > lane->counted_at + COUNT_INTERVAL;
	bool is_whole;

	if (counts)
		lane_reader_count(&lane->reader, lane->sites.count, add_hits, lane);
	is_whole = lane_reader_fill(&lane->reader);
	if (counts && is_whole) {
		settle_accounts(source, lane);
		lane->counted_at = source->began;
		lane->is_closed = lane->is_closing;
	}
	/*
	 * Records that were copied after the count hide as many that are missing, until the next.
	 */
	lane->needs_count = lane->reader.has_skipped || (counts && !is_whole);
}

/* What only the history would have had is overwritten, as it could have been there too. */
static void report_losses(struct lane_source *source, struct record_stream *stream)
{
	for (unsigned int to = 0; to <= TO_ANY; to++) {
		const struct loss unread = { source->unread[to], .cause = LOSS_RING_FULL,
					     .is_overwritten = !(to & source->streamed) };
		const struct loss invalid = { source->invalid[to], .cause = LOSS_INVALID_RECORD };

		source->unread[to] = source->invalid[to] = 0;
		if (unread.count)
			record_stream_give_loss(stream, unread, to);
		if (invalid.count)
			record_stream_give_loss(stream, invalid, to);
	}
}

/* ---- Records ---- */

/* Passes over padding and holes. Returns whether a record is next. */
static ALWAYS_INLINE bool peek_ring(const struct lane_source *source, struct ring_copy *ring,
				    uint64_t *time)
{
	while (ring->next < ring->end) {
		const uint64_t *words = ring->words + ring->next;

		if (LIKELY(trailer_site(words[0]))) {
			*time = time_of(source, ring->lane, words[1]);
			return true;
		}
		ring->mark += words[0] & HOLE_BIT ? 1 << MARK_NUMBER_BITS : 0;
		ring->next += trailer_words(words[0]);
	}
	return false;
}

static struct source_head head_of(const struct lane_source *source)
{
	return source->ready.count ? (struct source_head){ source->ready.items[0].time, true }
				   : SOURCE_EMPTY;
}

static struct source_head peek(struct record_source *base)
{
	struct lane_source *source = (struct lane_source *)base;
	uint64_t time = 0;

	source->ready.count = 0;
	if (!source->lanes.count)
		return SOURCE_EMPTY;
	source->began = clock_now();
	vector_for_each(lane, &source->lanes) {
		if (!(*lane)->is_closed)
			read_lane(source, *lane);
	}
	advance_clock(source);
	source->latest_time = source->clock.is_fixed ? INT64_MAX : clock_now() + MILLISECOND;
	vector_for_each(lane, &source->lanes) {
		for (uint32_t i = 0; i < (*lane)->reader.layout.ring_count; i++) {
			if (peek_ring(source, &(*lane)->reader.rings[i], &time))
				heap_add(&source->ready, time, &(*lane)->reader.rings[i]);
		}
	}
	return head_of(source);
}

static ALWAYS_INLINE struct live_thread *thread_of(const struct lane_source *source,
						   const struct ring_copy *ring, uint64_t trailer,
						   bool *has_break)
{
	const uint32_t tid = trailer_get(trailer, TRAILER_TID, TRAILER_SEQUENCE);
	const uint32_t sequence = trailer_get(trailer, TRAILER_SEQUENCE, TRAILER_END);
	const struct lane *lane = ring->lane;
	struct live_thread *thread = source->threads->cache[tid % THREAD_CACHE_SIZE];

	if (UNLIKELY(!thread || thread->identity.tid != tid || lane->tids ||
		     thread->identity.pid != (uint32_t)lane->pid ||
		     thread->lane_mark != ring->mark || thread->lane_sequence != sequence ||
		     thread->lane_seen_at != source->began))
		thread =
			lane_threads_find(source->threads, ring, trailer, source->began, has_break);
	if (LIKELY(thread))
		thread->lane_sequence = (sequence + 1) & SEQUENCE_MASK;
	return thread;
}

static ALWAYS_INLINE void give_record(struct lane_source *source, struct record_stream *stream,
				      struct ring_copy *ring, uint64_t time)
{
	const uint64_t *words = ring->words + ring->next, trailer = words[0];
	const size_t size = (trailer_words(trailer) - 2) * sizeof(*words);
	const uint32_t destinations =
		trailer_get(trailer, TRAILER_DESTINATIONS, TRAILER_AFTER_BREAK);
	const struct lane *lane = ring->lane;
	const struct numbered_site *numbered = trailer_site(trailer) < lane->sites.count
						       ? &lane->sites.items[trailer_site(trailer)]
						       : NULL;
	bool has_break = trailer & HOLE_BIT;
	struct live_thread *thread;
	struct record record;

	ring->next += trailer_words(trailer);
	if (UNLIKELY(!numbered || !numbered->counts)) {
		source->invalid[TO_BUFFER]++;
		return;
	}
	numbered->counts->given++;
	record.payload = source->payload;
	record.payload_size =
		packing_apply(&numbered->packing, (const char *)(words + 2), size, source->payload);
	if (UNLIKELY(!record.payload_size))
		record.payload_size = packing_apply_general(
			numbered->site, 0, (const char *)(words + 2), size, source->payload);
	if (UNLIKELY((destinations & ~numbered->allowed) || !(destinations & TO_ANY_RECORD) ||
		     (!record.payload_size && numbered->site->argument_count &&
		      (destinations & TO_ANY_WITH_ARGUMENTS)) ||
		     !(thread = thread_of(source, ring, trailer, &has_break)))) {
		source->invalid[numbered->last_recorded]++;
		return;
	}
	record_stream_stamp(stream, &record, time);
	record.kind = RECORD_HIT;
	record.site = numbered->site;
	record.thread = &thread->identity;
	record.cpu = ring->mark & ((1 << MARK_NUMBER_BITS) - 1);
	record.flags = has_break ? RECORD_AFTER_BREAK : 0;
	record.caller = NULL;
	record.stack_depth = 0;
	stream->take(stream->context, &record, thread, destinations);
}

static struct source_head give(struct record_source *base, struct record_stream *stream,
			       uint64_t last)
{
	struct lane_source *source = (struct lane_source *)base;
	stream_heap *ready = &source->ready;

	do {
		struct ring_copy *earliest = ready->items[0].stream;
		const uint64_t next_other = MIN(heap_second_time(ready), last);
		uint64_t time = ready->items[0].time;
		bool has_more;

		do {
			give_record(source, stream, earliest, time);
			has_more = peek_ring(source, earliest, &time);
		} while (has_more && time <= next_other);
		if (has_more)
			heap_update_first(ready, time);
		else
			heap_remove_first(ready);
	} while (ready->count && ready->items[0].time <= last);
	return head_of(source);
}

/* ---- The pace ---- */

static bool is_streaming(const struct lane_source *source)
{
	vector_for_each(lane, &source->lanes) {
		if ((*lane)->destinations & source->streamed)
			return true;
	}
	return false;
}

static void end_drain(struct record_source *base, struct record_stream *stream)
{
	struct lane_source *source = (struct lane_source *)base;
	const uint64_t now = source->lanes.count ? clock_now() : 0, took = now - source->began;
	bool is_busy = false;

	source->next_drain = UINT64_MAX;
	source->rests_until = 0;
	if (!source->lanes.count)
		return;
	report_losses(source, stream);
	vector_for_each(lane, &source->lanes)
		is_busy |= (*lane)->reader.is_filling || (*lane)->needs_count;
	if (is_busy)
		source->next_drain = source->began + BUSY_INTERVAL;
	else if (is_streaming(source))
		source->next_drain = now + STREAMING_INTERVAL;
	allowance_refill(&source->work, now, WORK_DIVISOR);
	if (is_busy && !is_streaming(source) && !allowance_spend(&source->work, took, MAX_WORK))
		source->next_drain = source->rests_until = now + MIN(took * WORK_DIVISOR, MAX_REST);
}

void lane_source_init(struct lane_source *source, struct live_threads *threads)
{
	source->base = (struct record_source){ peek, give, end_drain };
	source->threads = threads;
	source->next_drain = UINT64_MAX;
}

void lane_source_free(struct lane_source *source)
{
	vector_free(&source->lanes);
	vector_free(&source->ready);
}

void lane_source_add(struct lane_source *source, struct lane *lane)
{
	if (!source->lanes.count && !source->clock.is_fixed)
		source->clock.from = source->clock.to = source->next_from =
			lane_take_anchor(clock_now);
	for (uint32_t i = 0; i < lane->reader.layout.ring_count; i++) {
		lane->reader.rings[i].lane = lane;
		lane->reader.rings[i].mark = i;
	}
	vector_push(&source->lanes, lane);
}

void lane_source_remove(struct lane_source *source, const struct lane *lane)
{
	for (size_t i = source->lanes.count; i-- > 0;) {
		if (source->lanes.items[i] == lane)
			vector_remove(&source->lanes, i);
	}
}
