#include "recorder/router.h"

#include <unistd.h>

#include "capture/explicit_time.h"
#include "util/hints.h"

#define DRAIN_TIMEOUT (2 * SECOND)
#define DRAIN_RETRY_MICROSECONDS 100
/* The raw clock drifts by at most 0.05% from the others, so this keeps its error under 5 us. */
#define CLOCK_OFFSETS_LIFETIME (10 * MILLISECOND)

struct subscription {
	struct sink *sink;
	unsigned int destinations;
};

struct router {
	struct router_deps deps;
	struct history *history;
	VECTOR(struct subscription) sinks;
	unsigned int sink_destinations; /* of all the sinks together */
	bool needs_poll;
	bool conceals;
	uint64_t lost;
	uint64_t gaps;
	struct clock_offsets clocks;
	uint64_t clocks_read_at;
	char payload[MAX_PAYLOAD_SIZE]; /* of the last hit whose explicit time was converted */
	char concealed[MAX_PAYLOAD_SIZE];
};

struct router *router_new(const struct router_deps *deps)
{
	struct router *router = memory_zeroed(1, sizeof(*router));

	router->deps = *deps;
	router->history = store_history(deps->store);
	return router;
}

void router_free(struct router *router)
{
	if (router)
		vector_free(&router->sinks);
	free(router);
}

void router_add_sink(struct router *router, struct sink *sink, unsigned int destinations)
{
	router_drain(router);
	vector_push(&router->sinks, (struct subscription){ sink, destinations });
	router->sink_destinations |= destinations;
	lanes_set_streamed(router->deps.lanes, router->sink_destinations);
}

void router_remove_sink(struct router *router, const struct sink *sink)
{
	router->sink_destinations = 0;
	for (size_t i = router->sinks.count; i-- > 0;) {
		if (router->sinks.items[i].sink == sink)
			vector_remove(&router->sinks, i);
		else
			router->sink_destinations |= router->sinks.items[i].destinations;
	}
	lanes_set_streamed(router->deps.lanes, router->sink_destinations);
}

size_t router_sink_count(const struct router *router, unsigned int destinations)
{
	size_t count = 0;

	vector_for_each(each, &router->sinks)
		count += (each->destinations & destinations) != 0;
	return count;
}

void router_flush_sinks(const struct router *router)
{
	vector_for_each(each, &router->sinks) {
		if (each->sink->flush)
			each->sink->flush(each->sink);
	}
}

void router_note_selection(struct router *router)
{
	router->conceals = selection_conceals(router->deps.selection);
}

static NEVER_INLINE void convert_explicit_time(struct router *router,
					       const struct live_thread *thread, struct record *hit)
{
	if (hit->time > router->clocks_read_at + CLOCK_OFFSETS_LIFETIME) {
		router->clocks = clock_read_offsets();
		router->clocks_read_at = clock_now();
	}
	explicit_time_convert(hit, &router->clocks, thread->has_shifts ? &thread->shifts : NULL,
			      router->payload);
}

static ALWAYS_INLINE void give_to_sinks(const struct router *router, const struct record *record,
					unsigned int destinations)
{
	const struct subscription *each = router->sinks.items;

	for (size_t left = router->sinks.count; left; left--, each++) {
		if (each->destinations & destinations & (TO_ANY_WITH_ARGUMENTS | TO_KERNEL)) {
			each->sink->take(each->sink, record);
		} else if (each->destinations & destinations & TO_MINIMAL) {
			const struct record minimal = record_as_minimal(record);

			each->sink->take(each->sink, &minimal);
		}
	}
}

static NEVER_INLINE void route_any(struct router *router, struct record *record,
				   struct live_thread *thread, unsigned int destinations)
{
	struct chain *chain = NULL;

	if (record->kind == RECORD_HIT) {
		if (!(destinations & TO_ANY_WITH_ARGUMENTS))
			*record = record_as_minimal(record);
		else if (record->site->is_timed)
			convert_explicit_time(router, thread, record);
		if (router->conceals)
			record_conceal(
				record,
				selection_of(router->deps.selection, record->site->tracepoint)
					.concealment,
				router->concealed);
		chain = thread_states_take_hit(router->deps.threads, thread, record, destinations);
	} else if (record->kind == RECORD_LOSS && record->loss.is_overwritten) {
		history_count_overwritten(router->history, record->loss.count, destinations);
		return;
	} else if (record->kind == RECORD_LOSS) {
		router->lost += record->loss.count;
		if (!record->loss.pid)
			record->loss.pid = router->deps.only_pid;
		if (destinations & TO_HISTORY)
			thread_states_take_loss(router->deps.threads, record);
	} else if (record_is_thread_state(record)) {
		history_add(router->history, NULL, record, destinations);
	} else if (record_is_kernel(record)) {
		history_add(store_kernel_history(router->deps.store), NULL, record, destinations);
	}
	if (destinations & TO_HISTORY)
		history_add(router->history, chain, record, destinations);
	if (destinations & router->sink_destinations)
		give_to_sinks(router, record, destinations);
}

/* Whether a hit is for TO_MAXIMAL alone, and route_any would change neither it nor its thread. */
static bool is_plain(const struct record *hit, const struct thread_state *state,
		     unsigned int destinations)
{
	return (destinations & TO_ANY_RECORD) == TO_MAXIMAL && !hit->flags &&
	       !(state->pending_break & TO_MAXIMAL) && !hit->site->is_timed &&
	       !hit->site->tracepoint->spans.count;
}

static NEVER_INLINE void route_plain_with_sinks(const struct router *router,
						const struct record *hit, struct chain *chain)
{
	history_add_maximal(router->history, chain, hit);
	give_to_sinks(router, hit, TO_MAXIMAL);
}

/* In a flood nearly every hit is plain. Each branch is a tail call, so no registers are saved. */
void router_take(struct router *router, struct record *record, struct live_thread *thread,
		 unsigned int destinations)
{
	struct thread_state *state = record->kind == RECORD_HIT ? thread->data : NULL;

	if (UNLIKELY(!state || !is_plain(record, state, destinations) || router->conceals))
		route_any(router, record, thread, destinations);
	else if (router->sink_destinations & TO_MAXIMAL)
		route_plain_with_sinks(router, record, &state->chain);
	else
		history_add_maximal(router->history, &state->chain, record);
}

void router_end_thread(const struct router *router, struct live_thread *thread)
{
	vector_for_each(each, &router->sinks) {
		if (each->sink->end_thread)
			each->sink->end_thread(each->sink, &thread->identity);
	}
	thread_states_end(router->deps.threads, thread);
}

void router_request_poll(struct router *router)
{
	router->needs_poll = true;
}

void router_poll(struct router *router)
{
	router->needs_poll = !capture_drain(router->deps.capture);
}

bool router_needs_poll(const struct router *router)
{
	return router->needs_poll || lanes_need_drain(router->deps.lanes, clock_now());
}

void router_drain(struct router *router)
{
	const uint64_t deadline = clock_now() + DRAIN_TIMEOUT;

	lanes_request_count(router->deps.lanes);
	while (!capture_drain(router->deps.capture) && clock_now() < deadline)
		usleep(DRAIN_RETRY_MICROSECONDS);
	router_flush_sinks(router);
}

void router_break_spans(struct router *router, uint32_t tid)
{
	router_drain(router);
	thread_states_break(router->deps.threads, tid);
}

void router_mark_gap(struct router *router, pid_t pid, uint64_t since, const char *cause)
{
	unsigned int destinations = 0;
	struct record gap;

	router_drain(router);
	gap = capture_make_loss(router->deps.capture, (struct loss){ .pid = pid, .cause = cause });
	gap.loss.gap = gap.time > since ? gap.time - since : 1;
	for (unsigned int bit = 1; bit <= TO_ANY; bit <<= 1)
		destinations |= selection_uses(router->deps.selection, bit) ? bit : 0;
	router->gaps++;
	route_any(router, &gap, NULL, destinations);
}

uint64_t router_lost(const struct router *router)
{
	return router->lost;
}

uint64_t router_gaps(const struct router *router)
{
	return router->gaps;
}
