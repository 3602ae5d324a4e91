/* The threads that pairing knows, and the spans that each has open, within bounds. */
#include <utlist.h>

#include "spans/paired.h"

#define MAX_SPARE_SPANS 256
#define MAX_SPARE_BYTES 16384

/* A process's threads that are in a generation, so that a break need not look at any others. */
struct begun_process {
	uint32_t pid;
	struct span_thread *threads;
	UT_hash_handle hh;
};

void threads_count_bytes(struct pairing *pairing, struct span *span)
{
	pairing->held -= span->held;
	span->held =
		sizeof(*span) + span->name.capacity + span->payload.capacity + span->tags.capacity;
	pairing->held += span->held;
}

struct span *threads_new_span(struct pairing *pairing, struct span_thread *thread)
{
	struct span *span = pairing->spare;

	if (span) {
		pairing->spare = span->outer;
		pairing->spare_count--;
	} else {
		span = memory_zeroed(1, sizeof(*span));
	}
	*span = (struct span){
		.thread = thread, .name = span->name, .payload = span->payload, .tags = span->tags
	};
	span->payload.length = span->tags.length = 0;
	return span;
}

static void free_span(struct span *span)
{
	buffer_free(&span->name);
	buffer_free(&span->payload);
	buffer_free(&span->tags);
	free(span);
}

static void release_span(struct pairing *pairing, struct span *span)
{
	pairing->held -= span->held;
	if (pairing->spare_count == MAX_SPARE_SPANS || span->held > MAX_SPARE_BYTES) {
		free_span(span);
		return;
	}
	span->outer = pairing->spare;
	pairing->spare = span;
	pairing->spare_count++;
}

void threads_push(struct pairing *pairing, struct span *span, const struct record *record,
		  int64_t start)
{
	struct span_thread *thread = span->thread;

	span->outer = thread->innermost;
	span->depth = span->outer ? span->outer->depth + 1 : 0;
	span->parent = nearest_shown(span->outer);
	span->is_shown = pairing->choice == CHOSEN;
	span->start = start;
	span->site = record->site;
	naming_name_span(pairing->sources.items[thread->key.source], span, record);
	threads_count_bytes(pairing, span);
	thread->innermost = span;
	if (span->is_shown && pairing->sink->opened)
		pairing->sink->opened(pairing->sink, span);
}

void threads_pop(struct pairing *pairing, struct span_thread *thread, const struct record *exit,
		 int64_t end)
{
	struct span *span = thread->innermost;

	span->end = end > span->start ? end : span->start;
	span->exit = exit;
	span->cut = !exit ? SPAN_NO_END : span->entry.site ? SPAN_WHOLE : SPAN_NO_START;
	span->has_failed = exit && exit->site->type == TYPE_EXCEPTION_EXIT;
	*(span->cut ? &pairing->totals.cut : &pairing->totals.whole) += span->is_shown;
	if (span->is_shown && pairing->sink->closed)
		pairing->sink->closed(pairing->sink, span);
	thread->innermost = span->outer;
	release_span(pairing, span);
}

static struct begun_process *find_process(const struct source_state *state, uint32_t pid)
{
	struct begun_process *found;

	HASH_FIND_INT(state->begun, &pid, found);
	return found;
}

void threads_begin_generation(struct source_state *state, struct span_thread *thread)
{
	struct begun_process *process = find_process(state, thread->key.pid);

	if (!process) {
		process = memory_copy(&(struct begun_process){ thread->key.pid }, sizeof(*process));
		HASH_ADD_INT(state->begun, pid, process);
	}
	DL_APPEND(process->threads, thread);
	thread->process = process;
	thread->first_time = state->last_time;
}

static void leave_process(struct source_state *state, struct span_thread *thread)
{
	struct begun_process *process = thread->process;

	thread->process = NULL;
	DL_DELETE(process->threads, thread);
	if (!process->threads) {
		HASH_DEL(state->begun, process);
		free(process);
	}
}

static void end_generation(struct pairing *pairing, struct span_thread *thread, int64_t time)
{
	if (!thread->process)
		return;
	while (thread->innermost)
		threads_pop(pairing, thread, NULL, time);
	if (thread->outside) {
		pairing->totals.tags_outside += thread->outside->tag_count;
		release_span(pairing, thread->outside);
		thread->outside = NULL;
	}
	vector_for_each(label, &thread->labels) {
		pairing->held -= label->capacity;
		buffer_free(label);
	}
	vector_free(&thread->labels);
	memset(thread->amounts, 0, sizeof(thread->amounts));
	thread->unknown_starts = 0;
	leave_process(pairing->sources.items[thread->key.source], thread);
}

static void forget_thread(struct pairing *pairing, struct span_thread *thread, int64_t time)
{
	end_generation(pairing, thread, time);
	if (pairing->sink->forgotten)
		pairing->sink->forgotten(pairing->sink, thread);
	free(thread);
}

/* Empties the table, and returns the first of its threads, which are still linked. */
static struct span_thread *take_threads(struct pairing *pairing)
{
	struct span_thread *first = pairing->threads;

	HASH_CLEAR(hh, pairing->threads);
	pairing->recent = NULL;
	return first;
}

/* A trace does not say when a thread ends, so the idle ones go, and then the oldest. */
static void make_room_for_threads(struct pairing *pairing)
{
	size_t busy = 0;
	struct span_thread *thread, *next;

	HASH_ITER(hh, pairing->threads, thread, next)
		busy += thread->innermost != NULL;
	pairing->totals.overflows += busy > PAIRING_MAX_THREADS / 2;
	for (thread = take_threads(pairing); thread; thread = next) {
		next = thread->hh.next;
		if (!thread->innermost || busy-- > PAIRING_MAX_THREADS / 2)
			forget_thread(pairing, thread, thread->last_time);
		else
			HASH_ADD(hh, pairing->threads, key, sizeof(thread->key), thread);
	}
}

struct span_thread *threads_find(struct pairing *pairing, const struct tn_record *from)
{
	const struct thread_key key = { from->source->index, from->record->thread->pid,
					from->record->thread->tid };
	struct span_thread *thread = pairing->recent;

	if (!thread || memcmp(&thread->key, &key, sizeof(key)) != 0)
		HASH_FIND(hh, pairing->threads, &key, sizeof(key), thread);
	if (!thread) {
		if (HASH_COUNT(pairing->threads) == PAIRING_MAX_THREADS)
			make_room_for_threads(pairing);
		thread = memory_zeroed(1, sizeof(*thread));
		thread->key = key;
		thread->source = from->source;
		HASH_ADD(hh, pairing->threads, key, sizeof(key), thread);
	}
	thread->identity = *from->record->thread;
	if (from->record->flags & RECORD_AFTER_BREAK)
		end_generation(pairing, thread, thread->last_time);
	return pairing->recent = thread;
}

void threads_break(struct pairing *pairing, struct source_state *state, uint32_t pid)
{
	for (struct begun_process *process;
	     (process = pid ? find_process(state, pid) : state->begun);)
		end_generation(pairing, process->threads, process->threads->last_time);
}

/* A snap is taken some time after its last record, and its open spans were still open then. */
static int64_t end_of_trace(const struct pairing *pairing, const struct merge_source *source,
			    uint64_t latest)
{
	const struct trace_facts *facts = trace_reader_facts(source->reader);
	uint64_t end = pairing->sources.items[source->index]->last_time;

	if (facts->session.snap_reason && !facts->summary.recovered &&
	    facts->summary.end_time > end)
		end = facts->summary.end_time;
	return (int64_t)(end < latest ? end : latest);
}

struct pairing_totals pairing_finish(struct pairing *pairing, uint64_t latest)
{
	struct span_thread *thread, *next;
	struct pairing_totals totals;

	for (thread = take_threads(pairing); thread; thread = next) {
		next = thread->hh.next;
		forget_thread(pairing, thread, end_of_trace(pairing, thread->source, latest));
	}
	for (struct span *span; (span = pairing->spare); free_span(span))
		pairing->spare = span->outer;
	vector_for_each(state, &pairing->sources) {
		naming_free(*state);
		free(*state);
	}
	vector_free(&pairing->sources);
	totals = pairing->totals;
	free(pairing);
	return totals;
}
