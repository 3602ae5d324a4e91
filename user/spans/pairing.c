#include "spans/pairing.h"

#include "spans/interleaving.h"
#include "spans/threads.h"

/* An export starts each such span 1 ns before the last, and records are over 128 ns apart. */
#define MAX_UNKNOWN_STARTS 128

struct source_state {
	const struct trace_source *source; /* the file of its latest record */
	int64_t last_time;
	struct span_names names;
};

struct pairing {
	struct thread_set threads;
	VECTOR(struct source_state) sources;
};

/* One hit, with what has been looked up for it. */
struct step {
	struct thread_set *threads;
	struct span_names *names;
	struct paired_thread *thread;
	const struct record *hit;
	enum choice choice;
	int64_t time;
};

/*
 * A span that takes its label from another probe stands for the work that the probe announced. So
 * one just inside it with the same name is the same work, as in PostgreSQL's query__execute.
 */
static bool repeats_outer(const struct span *span, const struct span *outer,
			  const struct record *hit)
{
	return hit->site->tracepoint->label_probe && outer &&
	       outer->site->tracepoint == hit->site->tracepoint &&
	       strcmp(outer->name.data, span->name.data) == 0;
}

static void push_span(const struct step *step, struct span *span, int64_t start)
{
	span->start = start;
	naming_name_span(step->names, &step->thread->labels, span, step->hit);
	span->is_chosen = step->choice == CHOSEN &&
			  !repeats_outer(span, step->thread->common.innermost, step->hit);
	threads_push(step->threads, step->thread, span, step->hit);
}

static void open_span(const struct step *step)
{
	struct span *span = threads_new_span(step->threads, step->thread);

	span_keep_entry(span, step->hit);
	push_span(step, span, step->time);
}

/* The outermost of them is always one that the exit names. */
static void close_spans(const struct step *step, uint32_t count)
{
	const struct span *innermost = step->thread->common.innermost;

	if (count == 1 && innermost && innermost->open.outer &&
	    innermost->open.outer->tracepoint == innermost->open.tracepoint)
		interleaving_check(innermost, step->hit, &step->threads->totals);
	for (; count; count--) {
		const bool is_paired =
			count == 1 ||
			span_is_named_by(&step->thread->common.innermost->open, step->hit);

		threads_pop(step->threads, step->thread, is_paired ? step->hit : NULL, step->time);
	}
}

/* Other programs' failure probes, which have no source file, also fire when nothing was open. */
static bool implies_entry(const struct site *exit)
{
	return exit->type == TYPE_EXIT || exit->file;
}

/* Returns whether it ends a span that began before the thread's stretch. */
static bool take_unmatched_exit(const struct step *step)
{
	struct paired_thread *thread = step->thread;
	struct span *span = thread->outside;

	if (!implies_entry(step->hit->site))
		return false;
	if (thread->common.innermost || thread->common.unknown_starts == MAX_UNKNOWN_STARTS ||
	    !naming_has_entry(step->names, step->hit->site->tracepoint)) {
		step->threads->totals.stray_exits += step->choice == CHOSEN;
		return false;
	}
	thread->outside = NULL;
	thread->common.unknown_starts++;
	push_span(step, span ? span : threads_new_span(step->threads, thread),
		  thread->common.first_time);
	close_spans(step, 1);
	return true;
}

/* With no span open, the tag is kept in case an exit shows that there was one. */
static void bind_tag(const struct step *step)
{
	struct paired_thread *thread = step->thread;
	struct span *span = span_thread_current(&thread->common);

	if (step->choice == REMOVED || (span ? !span->is_chosen : step->choice != CHOSEN))
		return;
	if (!span && thread->common.scope) {
		step->threads->totals.tags_outside++;
		return;
	}
	if (!span && !thread->outside)
		thread->outside = threads_new_span(step->threads, thread);
	if (!span)
		span = thread->outside;
	if (span_add_tag(span, step->hit))
		threads_count_bytes(step->threads, span);
	else if (span != thread->outside)
		step->threads->totals.tags_over_limit++;
	else
		step->threads->totals.tags_outside++;
}

static void open_request(const struct step *step, const struct request_hit *hit, bool has_entry)
{
	struct span *span = requests_new(hit, has_entry);

	naming_name_span(step->names, &step->thread->labels, span, step->hit);
	span->is_chosen = step->choice == CHOSEN;
	requests_open(&step->threads->requests, span, hit);
}

static bool close_request(const struct step *step, const struct request_hit *exit)
{
	if (requests_close(&step->threads->requests, exit))
		return true;
	if (!naming_has_entry(step->names, step->hit->site->tracepoint) ||
	    step->threads->totals.evicted) {
		step->threads->totals.stray_exits += step->choice == CHOSEN;
		return false;
	}
	open_request(step, exit, false);
	return requests_close(&step->threads->requests, exit);
}

/* As pair, for a keyed hit. */
static bool pair_by_id(const struct step *step)
{
	struct request_hit hit = { step->hit, &step->thread->common, .time = step->time };
	const enum tracepoint_type type = step->hit->site->type;

	if (!record_span_id(step->hit, &hit.id))
		return false;
	if (type == TYPE_ENTRY)
		open_request(step, &hit, true);
	else if (type == TYPE_SCOPE_ENTRY)
		requests_enter_scope(&step->threads->requests, &hit);
	else if (type == TYPE_SCOPE_EXIT)
		requests_leave_scope(&step->threads->requests, &hit);
	else
		return close_request(step, &hit);
	return true;
}

/* Returns false for a hit that is no part of a span. */
static bool pair(const struct step *step)
{
	const struct span *innermost = step->thread->common.innermost;
	const struct span_match match = span_match(innermost ? &innermost->open : NULL, step->hit);

	step->threads->totals.overflows += match.is_too_deep;
	for (uint32_t i = 0; i < match.cut; i++)
		threads_pop(step->threads, step->thread, NULL, step->time);
	if (match.opens)
		open_span(step);
	else if (match.closed)
		close_spans(step, match.closed);
	else if (step->hit->site->type == TYPE_TAG)
		bind_tag(step);
	else
		return type_is_exit(step->hit->site->type) && take_unmatched_exit(step);
	return true;
}

/* Links and allocations go with their span, and other marks by their own choice. */
static bool is_passed_on(const struct step *step)
{
	const struct span *span = span_thread_current(&step->thread->common);
	const enum tracepoint_type type = step->hit->site->type;
	const bool is_link = type == TYPE_LINK_OUT || type == TYPE_LINK_IN;

	if (span && span->is_chosen && (is_link || type == TYPE_ALLOC))
		return step->choice != REMOVED;
	return step->choice == CHOSEN && !(span && is_link);
}

static int64_t on_timeline(const struct trace_source *source, uint64_t time)
{
	return (int64_t)(time + (uint64_t)source->wall_offset);
}

static void take_hit(struct pairing *pairing, const struct trace_source *source,
		     const struct record *hit, enum choice choice)
{
	struct source_state *state = &pairing->sources.items[source->index];
	struct thread_set *threads = &pairing->threads;
	struct paired_thread *thread = threads_find(threads, source, hit, state->last_time);
	const int64_t time = on_timeline(source, record_event_time(hit));
	const struct step step = { threads, &state->names, thread, hit, choice, time };

	if (!thread->node.process) {
		span_table_activate(&threads->table, &thread->node);
		thread->common.first_time = state->last_time;
	}
	thread->last_time = state->last_time;
	naming_update(&state->names, source->catalog);
	threads->held += naming_keep_label(&state->names, &thread->labels, hit);
	if (!(hit->site->is_keyed ? pair_by_id(&step) : pair(&step)) && is_passed_on(&step) &&
	    threads->sink->marked)
		threads->sink->marked(threads->sink,
				      &(struct mark){ hit, source, &thread->common,
						      thread_innermost_chosen(thread), time });
	if (threads->held > PAIRING_MAX_HELD) {
		threads->totals.overflows++;
		for (uint32_t i = 0; i < pairing->sources.count; i++)
			threads_break(threads, i, 0);
	}
}

static void take_other(struct thread_set *threads, const struct trace_source *source,
		       const struct record *record)
{
	struct paired_thread *thread =
		record->activity ? threads_look_up(threads, source, record->thread) : NULL;
	const struct mark mark = { record, source, thread ? &thread->common : NULL,
				   thread ? thread_innermost_chosen(thread) : NULL,
				   on_timeline(source, record->time) };

	threads->totals.gaps += record->kind == RECORD_LOSS && record->loss.gap;
	if (threads->sink->marked)
		threads->sink->marked(threads->sink, &mark);
}

static void skip_hit(struct thread_set *threads, const struct trace_source *source,
		     const struct record *hit)
{
	struct request_hit keyed = { hit, .time = on_timeline(source, hit->time) };

	/* A break cuts the open spans even at a hit that is skipped, and threads_find does that. */
	if (hit->flags & RECORD_AFTER_BREAK)
		threads_find(threads, source, hit, keyed.time)->last_time = keyed.time;
	if (record_span_id(hit, &keyed.id))
		requests_skip(&threads->requests, source->index, &keyed);
}

void pairing_take(struct pairing *pairing, const struct trace_source *source,
		  const struct record *record, enum choice choice)
{
	const int64_t time = on_timeline(source, record->time);
	uint32_t pid;

	while (pairing->sources.count <= source->index)
		vector_push(&pairing->sources, (struct source_state){ 0 });
	pairing->sources.items[source->index].last_time = time;
	pairing->sources.items[source->index].source = source;
	if (record_breaks_process(source, record, &pid))
		threads_break(&pairing->threads, source->index, pid);
	if (source->follows_damage || record->kind == RECORD_LOSS)
		requests_break(&pairing->threads.requests, source->index,
			       source->follows_damage ? 0 : record->loss.pid, time);
	if (choice == OUT_OF_RANGE) {
		if (record->kind == RECORD_HIT)
			skip_hit(&pairing->threads, source, record);
	} else if (record->kind == RECORD_HIT) {
		take_hit(pairing, source, record, choice);
	} else {
		take_other(&pairing->threads, source, record);
	}
}

struct pairing *pairing_new(struct span_sink *sink)
{
	struct pairing *pairing = memory_copy(&(struct pairing){ { sink } }, sizeof(*pairing));

	pairing->threads.requests = (struct request_set){ sink, &pairing->threads.totals };
	return pairing;
}

const struct request *pairing_next_request(const struct pairing *pairing,
					   const struct request *request)
{
	return requests_next(&pairing->threads.requests, request);
}

/* A snap is taken some time after its last record, and its open spans were still open then. */
static int64_t end_of_trace(const struct pairing *pairing, const struct trace_source *source,
			    uint64_t latest)
{
	const struct trace_facts *facts = source->facts;
	uint64_t end = pairing->sources.items[source->index].last_time;

	if (facts->session.snap_reason && !facts->summary.recovered &&
	    facts->summary.end_time > end)
		end = facts->summary.end_time;
	return (int64_t)(end < latest ? end : latest);
}

struct pairing_totals pairing_finish(struct pairing *pairing, uint64_t latest)
{
	struct pairing_totals totals;

	for (struct paired_thread *thread; (thread = threads_oldest(&pairing->threads));) {
		for (struct span *span = thread->common.innermost; span; span = span_outer(span))
			span->is_cut_by_end = true;
		threads_forget(&pairing->threads, thread,
			       end_of_trace(pairing, thread->common.source, latest));
	}
	vector_for_each(state, &pairing->sources) {
		if (state->source)
			requests_finish(&pairing->threads.requests, state->source,
					end_of_trace(pairing, state->source, latest));
	}
	totals = pairing->threads.totals;
	threads_free(&pairing->threads);
	vector_for_each(state, &pairing->sources)
		naming_free(&state->names);
	vector_free(&pairing->sources);
	free(pairing);
	return totals;
}
