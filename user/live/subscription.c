#include "live/subscription.h"

#include <poll.h>
#include <sys/socket.h>

#include "control/message.h"

#define ANSWER_TIMEOUT (2 * SECOND)

int subscription_open(struct subscription *subscription, int socket, struct span_sink *sink,
		      struct error *error)
{
	*subscription = (struct subscription){ socket };
	if (trace_reader_open_feed(socket, &subscription->reader, error))
		return error_set(error, -ECONNRESET,
				 "the recorder ended as this began; start it again first");
	subscription->source = (struct trace_source){ 0, trace_reader_path(subscription->reader),
						      trace_reader_catalog(subscription->reader),
						      trace_reader_facts(subscription->reader) };
	subscription->pairing = pairing_new(sink);
	subscription_read(subscription);
	return 0;
}

/*
 * No span is paired across a step of the wall clock, so that spans keep to that clock for months.
 */
static void follow_clock(struct subscription *subscription, const struct record *record)
{
	const struct record step = { record->time, .loss.cause = "the clock was set",
				     .kind = RECORD_LOSS };

	if (subscription->source.has_records)
		pairing_take(subscription->pairing, &subscription->source, &step, OUT_OF_RANGE);
	subscription->source.has_records = true;
	subscription->source.wall_offset = record->wall_offset;
}

void subscription_read(struct subscription *subscription)
{
	subscription->has_ended = !trace_reader_next_chunk(subscription->reader);
	for (struct record record = { 0 }; trace_reader_next(subscription->reader, &record);) {
		if (UNLIKELY(record.wall_offset != subscription->source.wall_offset))
			follow_clock(subscription, &record);
		if (UNLIKELY(record.kind == RECORD_LOSS)) {
			subscription->unseen += record.loss.count;
			subscription->gaps += record.loss.gap != 0;
		}
		pairing_take(subscription->pairing, &subscription->source, &record, CHOSEN);
	}
	trace_reader_take_summary(subscription->reader, &subscription->summary);
}

bool subscription_catch_up(struct subscription *subscription, bool wants_open_spans)
{
	const uint64_t asked_at = clock_wall(), deadline = clock_now() + ANSWER_TIMEOUT;
	const char question = wants_open_spans ? FEED_OPEN_SPANS : FEED_COUNTS;
	struct pollfd readable = { subscription->socket, POLLIN };

	send(subscription->socket, &question, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
	subscription->summary.end_time =
		subscription->has_ended ? subscription->summary.end_time : 0;
	for (uint64_t now; !subscription->has_ended && subscription->summary.end_time < asked_at;) {
		now = clock_now();
		if (now >= deadline)
			return false;
		if (poll(&readable, 1, (int)((deadline - now) / MILLISECOND) + 1) > 0)
			subscription_read(subscription);
	}
	return true;
}

int subscription_check_end(const struct subscription *subscription, struct error *error)
{
	const struct summary *last = &subscription->source.facts->summary;

	if (last->end_time && !last->recovered)
		return 0;
	return error_set(
		error, -ECONNRESET,
		"the recorder ended before it had sent everything; see `tracenote status` if it died");
}

void subscription_finish(struct subscription *subscription)
{
	if (subscription->pairing)
		pairing_finish(subscription->pairing, UINT64_MAX);
	subscription->pairing = NULL;
}

void subscription_close(struct subscription *subscription)
{
	subscription_finish(subscription);
	summary_free(&subscription->summary);
	trace_reader_close(subscription->reader);
}
