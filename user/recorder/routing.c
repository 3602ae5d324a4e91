/* Sends each record to its destinations, and keeps what is needed for each thread. */
#include "recorder/parts.h"

#define MAX_CUT_THREADS 4096

/* A thread starts with a break, in case its tid was another's, or it has executed a new program. */
static struct thread_history *history_of(struct live_thread *thread)
{
	if (!thread->data)
		thread->data = memory_copy(&(struct thread_history){ .untold = TO_HISTORY },
					   sizeof(struct thread_history));
	return thread->data;
}

/* The first record after a break may be one that is only printed, so each store is told in turn. */
static void pass_on_break(const struct recorder *recorder, struct thread_history *own,
			  struct record *record, unsigned int destinations)
{
	if (record->flags & RECORD_AFTER_BREAK)
		own->spans.depth = 0;
	if ((record->flags & RECORD_AFTER_BREAK) || own->generation != recorder->generation)
		own->untold = TO_HISTORY;
	own->generation = recorder->generation;
	if (own->untold & destinations)
		record->flags |= RECORD_AFTER_BREAK;
	own->untold &= ~(destinations & TO_BUFFER ? TO_BUFFER | destinations : destinations);
}

void recorder_begin_generation(struct recorder *recorder, uint32_t tid)
{
	recorder_drain(recorder);
	recorder->generation += !tid;
	for (struct live_thread *thread = tid ? capture_threads(recorder->capture) : NULL; thread;
	     thread = thread->hh.next) {
		if (thread->identity.tid == tid)
			history_of(thread)->untold = TO_HISTORY;
	}
}

static void add_to_history(struct recorder *recorder, const struct record *record,
			   struct thread_history *own, unsigned int destinations)
{
	history_add(recorder->history, own ? &own->chain : NULL, record, destinations);
	if (own && recorder->selections.items[record->site->tracepoint->index].is_paired_in_history)
		span_stack_take(&own->spans, record);
}

static NEVER_INLINE void route_any(struct recorder *recorder, struct record *record,
				   struct live_thread *thread, unsigned int destinations)
{
	struct thread_history *own = record->site ? history_of(thread) : NULL;

	if (!record->site) {
		recorder->lost += record->loss.count;
		if (!record->loss.pid && !recorder->options.scope.follows)
			record->loss.pid = recorder->pid;
	} else if (!(destinations & TO_ANY_WITH_ARGUMENTS)) {
		record->flags |= RECORD_MINIMAL;
	} else if (record->site->is_timed) {
		recorder_convert_time(recorder, thread, record);
	}
	if (own)
		pass_on_break(recorder, own, record, destinations);
	if (destinations & TO_HISTORY)
		add_to_history(recorder, record, own, destinations);
	if ((destinations & TO_MAXIMAL) && recorder->output.path) {
		output_add(&recorder->output, record);
	} else if ((destinations & TO_MINIMAL) && recorder->output.path) {
		const struct record minimal = record_as_minimal(record);

		output_add(&recorder->output, &minimal);
	}
	if ((destinations & TO_EXCEPTION) && recorder->exception_output.path)
		output_add(&recorder->exception_output, record);
	if (destinations & TO_PRINT)
		stream_add(recorder->print, record);
	for (size_t i = 0; (destinations & TO_EXTERNAL) && i < recorder->listeners.count; i++)
		stream_add(recorder->listeners.items[i], record);
}

/* Whether route_any would do nothing with a record but store it as it is. */
static bool is_only_stored(const struct recorder *recorder, const struct record *record,
			   const struct thread_history *own, unsigned int destinations)
{
	return own && (destinations & TO_ANY_RECORD) == TO_MAXIMAL && !record->flags &&
	       !(own->untold & TO_MAXIMAL) && own->generation == recorder->generation &&
	       !record->site->is_timed && !record->site->tracepoint->spans.count;
}

static NEVER_INLINE void store_twice(struct recorder *recorder, const struct record *record,
				     struct thread_history *own)
{
	history_add_maximal(recorder->history, &own->chain, record);
	output_add(&recorder->output, record);
}

/* In a flood nearly every record is only stored, so that is done with no call but the last. */
static void route(void *context, struct record *record, struct live_thread *thread,
		  unsigned int destinations)
{
	struct recorder *recorder = context;
	struct thread_history *own = record->site ? thread->data : NULL;

	if (UNLIKELY(!is_only_stored(recorder, record, own, destinations)))
		route_any(recorder, record, thread, destinations);
	else if (recorder->output.path)
		store_twice(recorder, record, own);
	else
		history_add_maximal(recorder->history, &own->chain, record);
}

void recorder_mark_gap(void *context, pid_t pid, uint64_t since, const char *cause)
{
	struct recorder *recorder = context;
	unsigned int destinations = 0;
	struct record gap;

	recorder_drain(recorder);
	gap = capture_make_loss(recorder->capture, (struct loss){ .pid = pid, .cause = cause });
	gap.loss.gap = gap.time > since ? gap.time - since : 1;
	for (unsigned int destination = 1; destination <= TO_ANY; destination <<= 1)
		destinations |= recorder_selects(recorder, destination) ? destination : 0;
	recorder->gaps++;
	route_any(recorder, &gap, NULL, destinations);
}

void recorder_forget_cut_threads(struct recorder *recorder, uint64_t before)
{
	while (recorder->cut_threads.count && (recorder->cut_threads.items[0].time < before ||
					       recorder->cut_threads.count > MAX_CUT_THREADS)) {
		span_stack_free(&recorder->cut_threads.items[0].spans);
		vector_remove(&recorder->cut_threads, 0);
	}
}

static void end_thread(void *context, struct live_thread *thread)
{
	struct recorder *recorder = context;
	struct thread_history *own = thread->data;

	printer_forget_thread(&recorder->print->printer, recorder->catalog, &thread->identity);
	vector_for_each(listener, &recorder->listeners)
		printer_forget_thread(&(*listener)->printer, recorder->catalog, &thread->identity);
	if (!own)
		return;
	history_retire(recorder->history, &own->chain);
	if (own->spans.depth)
		vector_push(&recorder->cut_threads,
			    (struct cut_thread){ thread->identity, own->spans, clock_now() });
	else
		span_stack_free(&own->spans);
	recorder_forget_cut_threads(recorder, 0);
	free(own);
}

static bool is_unpaired(void *context, const struct tracepoint *entry)
{
	const struct recorder *recorder = context;

	return !recorder->selections.items[entry->index].is_paired_in_history;
}

void recorder_forget_unpaired_spans(struct recorder *recorder)
{
	for (struct live_thread *thread = capture_threads(recorder->capture); thread;
	     thread = thread->hh.next) {
		if (thread->data)
			span_stack_prune(&history_of(thread)->spans, is_unpaired, recorder);
	}
}

void recorder_flush_streams(struct recorder *recorder)
{
	stream_flush(recorder->print);
	vector_for_each(listener, &recorder->listeners)
		stream_flush(*listener);
}

static void drain_soon(void *context)
{
	((struct recorder *)context)->wants_drain = true;
}

const struct capture_events recorder_capture_events = {
	.record = route,
	.thread_ended = end_thread,
	.fired = recorder_handle_firing,
	.requested = app_queue_request,
	.new_frames = recorder_define_frames,
	.wants_drain = drain_soon,
};

void recorder_add_listener(struct recorder *recorder, struct line_stream *stream)
{
	recorder_drain(recorder);
	vector_push(&recorder->listeners, stream);
}

void recorder_remove_listener(struct recorder *recorder, const struct line_stream *stream)
{
	for (size_t i = recorder->listeners.count; i-- > 0;) {
		if (recorder->listeners.items[i] == stream)
			vector_remove(&recorder->listeners, i);
	}
}
