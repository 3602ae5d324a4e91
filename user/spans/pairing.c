#include "spans/paired.h"

/* An export starts each 1 ns before the last, and records are further apart than this. */
#define MAX_UNKNOWN_STARTS 128
#define MAX_SPARE_SPANS 256
#define MAX_SPARE_BYTES 16384

static void count_bytes(struct pairing *pairing, struct span *span)
{
	pairing->held -= span->held;
	span->held =
		sizeof(*span) + span->name.capacity + span->payload.capacity + span->tags.capacity;
	pairing->held += span->held;
}

static struct span *new_span(struct pairing *pairing, struct span_thread *thread)
{
	struct span *span = pairing->spare;

	if (span) {
		pairing->spare = span->parent;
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
	span->parent = pairing->spare;
	pairing->spare = span;
	pairing->spare_count++;
}

static void push(struct pairing *pairing, struct span *span, const struct record *record,
		 int64_t start)
{
	struct span_thread *thread = span->thread;

	span->parent = thread->innermost;
	span->depth = span->parent ? span->parent->depth + 1 : 0;
	span->serial = ++pairing->serial;
	span->start = start;
	span->site = record->site;
	naming_name_span(pairing->sources.items[thread->key.source], span, record);
	count_bytes(pairing, span);
	thread->innermost = span;
	if (pairing->sink->opened)
		pairing->sink->opened(pairing->sink, span);
}

/* With no `exit`, it is unfinished. */
static void pop(struct pairing *pairing, struct span_thread *thread, const struct record *exit,
		int64_t end)
{
	struct span *span = thread->innermost;

	span->end = end > span->start ? end : span->start;
	span->exit = exit;
	span->cut = !exit ? SPAN_NO_END : span->entry.site ? SPAN_WHOLE : SPAN_NO_START;
	span->has_failed = exit && exit->site->type == TYPE_EXCEPTION_EXIT;
	*(span->cut ? &pairing->totals.cut : &pairing->totals.whole) += 1;
	if (pairing->sink->closed)
		pairing->sink->closed(pairing->sink, span);
	thread->innermost = span->parent;
	release_span(pairing, span);
}

static void end_generation(struct pairing *pairing, struct span_thread *thread, int64_t time)
{
	while (thread->innermost)
		pop(pairing, thread, NULL, time);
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
	thread->has_begun = false;
	thread->unknown_starts = 0;
}

static void forget_thread(struct pairing *pairing, struct span_thread *thread, int64_t time)
{
	end_generation(pairing, thread, time);
	if (pairing->sink->forgotten)
		pairing->sink->forgotten(pairing->sink, thread);
	HASH_DEL(pairing->threads, thread);
	pairing->recent = NULL;
	free(thread);
}

/* A trace does not say when a thread ends, so the idle ones go, and then the oldest. */
static void make_room_for_threads(struct pairing *pairing)
{
	struct span_thread *thread, *next;

	HASH_ITER(hh, pairing->threads, thread, next) {
		if (!thread->innermost)
			forget_thread(pairing, thread, thread->last_time);
	}
	pairing->totals.overflows += HASH_COUNT(pairing->threads) > PAIRING_MAX_THREADS / 2;
	HASH_ITER(hh, pairing->threads, thread, next) {
		if (HASH_COUNT(pairing->threads) > PAIRING_MAX_THREADS / 2)
			forget_thread(pairing, thread, thread->last_time);
	}
}

static struct span_thread *find_thread(struct pairing *pairing, const struct tn_record *from)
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

/* With no `source` it is every thread, and with no `pid` every one in that file. */
static void break_threads(struct pairing *pairing, const struct merge_source *source, uint32_t pid)
{
	for (struct span_thread *thread = pairing->threads; thread; thread = thread->hh.next) {
		if (!source || (thread->source == source && (!pid || thread->key.pid == pid)))
			end_generation(pairing, thread, thread->last_time);
	}
}

static void open_span(struct pairing *pairing, const struct mark *mark)
{
	struct span *span;

	if (mark->span && mark->span->depth + 1 == PAIRING_MAX_DEPTH) {
		pairing->totals.overflows++;
		while (mark->thread->innermost)
			pop(pairing, mark->thread, NULL, mark->time);
	}
	span = new_span(pairing, mark->thread);
	buffer_add(&span->payload, mark->record->payload, mark->record->payload_size);
	span->entry = *mark->record;
	span->entry.thread = &mark->thread->identity;
	span->entry.payload = span->payload.data;
	/* The list of frames does not outlast the record, so it follows the payload. */
	if (span->entry.stack_depth) {
		const size_t start = span->payload.length + -span->payload.length % sizeof(void *);

		buffer_fill(&span->payload, 0, start - span->payload.length);
		buffer_add(&span->payload, mark->record->stack,
			   span->entry.stack_depth * sizeof(void *));
		span->entry.payload = span->payload.data;
		span->entry.stack = (const struct frame *const *)(span->payload.data + start);
	}
	push(pairing, span, mark->record, mark->time);
}

static bool is_closed_by(const struct span *span, const struct tracepoint *exit, size_t name)
{
	const struct tracepoint *entry = span->site->tracepoint;

	if (!exit->spans.count)
		return !entry->spans.count && entry->component == exit->component;
	return tracepoint_opens(entry, exit->component, exit->spans.items[name]);
}

static bool is_named_by(const struct span *span, const struct tracepoint *exit)
{
	for (size_t name = 0; !name || name < exit->spans.count; name++) {
		if (is_closed_by(span, exit, name))
			return true;
	}
	return false;
}

/* An exit may name several spans. Of the innermost of each, this is the outermost. */
static const struct span *last_closed_by(const struct span *innermost,
					 const struct tracepoint *exit)
{
	const struct span *last = NULL;

	for (size_t name = 0; !name || name < exit->spans.count; name++) {
		const struct span *span = innermost;

		while (span && !is_closed_by(span, exit, name))
			span = span->parent;
		if (span && (!last || span->depth < last->depth))
			last = span;
	}
	return last;
}

/* Other programs' failure probes also fire when nothing was open. */
static bool had_earlier_start(struct source_state *state, const struct mark *mark)
{
	const struct site *site = mark->record->site;

	return !mark->span && mark->thread->unknown_starts < MAX_UNKNOWN_STARTS &&
	       (site->type == TYPE_EXIT || site->file) && naming_has_entry(state, site->tracepoint);
}

/* Returns false if it closed nothing. */
static bool close_spans(struct pairing *pairing, struct source_state *state,
			const struct mark *mark)
{
	const struct tracepoint *exit = mark->record->site->tracepoint;
	const struct span *last = last_closed_by(mark->span, exit);
	struct span_thread *thread = mark->thread;

	if (!last && had_earlier_start(state, mark)) {
		struct span *span = thread->outside ? thread->outside : new_span(pairing, thread);

		thread->outside = NULL;
		thread->unknown_starts++;
		push(pairing, span, mark->record, thread->first_time);
		pop(pairing, thread, mark->record, mark->time);
		return true;
	}
	for (uint32_t left = last ? mark->span->depth - last->depth + 1 : 0; left; left--)
		pop(pairing, thread, is_named_by(thread->innermost, exit) ? mark->record : NULL,
		    mark->time);
	return last;
}

struct packed_tag {
	const struct site *site;
	uint32_t flags;
};

static void bind_tag(struct pairing *pairing, const struct mark *mark)
{
	const struct packed_tag tag = { mark->record->site, mark->record->flags };
	struct span *span = mark->span;

	if (!span && !mark->thread->outside)
		mark->thread->outside = new_span(pairing, mark->thread);
	if (!span)
		span = mark->thread->outside;
	if (span->tag_count == PAIRING_MAX_TAGS) {
		*(mark->span ? &pairing->totals.tags_over_limit : &pairing->totals.tags_outside) +=
			1;
		return;
	}
	span->tag_count++;
	buffer_add(&span->tags, &tag, sizeof(tag));
	wire_add_bytes(&span->tags, mark->record->payload, mark->record->payload_size);
	count_bytes(pairing, span);
}

bool span_next_tag(struct cursor *tags, struct record *tag)
{
	struct packed_tag packed;
	struct cursor payload;

	if (!cursor_left(tags))
		return false;
	memcpy(&packed, cursor_take(tags, sizeof(packed)).next, sizeof(packed));
	payload = cursor_bytes(tags);
	*tag = (struct record){ .site = packed.site,
				.flags = packed.flags,
				.payload = (const char *)payload.next,
				.payload_size = cursor_left(&payload) };
	return true;
}

static int64_t on_timeline(const struct merge_source *source, uint64_t time)
{
	return (int64_t)(time + (uint64_t)source->wall_offset);
}

static struct source_state *follow_source(struct pairing *pairing, const struct tn_record *from)
{
	const struct merge_source *source = from->source;
	const struct record *record = from->record;
	struct source_state *state;

	while (pairing->sources.count <= source->index)
		vector_push(&pairing->sources, memory_zeroed(1, sizeof(*state)));
	state = pairing->sources.items[source->index];
	if (state->damage != trace_reader_damage(source->reader))
		break_threads(pairing, source, 0);
	state->damage = trace_reader_damage(source->reader);
	state->last_time = on_timeline(source, record->time);
	naming_catch_up(state, trace_reader_catalog(source->reader));
	/* A full ring marks just the threads that it cost a record. */
	if (!record->site && strcmp(record->loss.cause, LOSS_RING_FULL) != 0)
		break_threads(pairing, source, record->loss.pid);
	return state;
}

/* Returns false for what is no part of a span. */
static bool pair(struct pairing *pairing, struct source_state *state, const struct mark *mark)
{
	const struct site *site = mark->record->site;

	if (!mark->thread->has_begun)
		mark->thread->first_time = state->last_time;
	mark->thread->has_begun = true;
	mark->thread->last_time = state->last_time;
	pairing->held += naming_note_label(state, mark->thread, mark->record);
	if (site->type == TYPE_ENTRY)
		open_span(pairing, mark);
	else if (site->type == TYPE_TAG)
		bind_tag(pairing, mark);
	else
		return type_is_exit(site->type) && close_spans(pairing, state, mark);
	return true;
}

void pairing_take(struct pairing *pairing, const struct tn_record *from)
{
	struct source_state *state = follow_source(pairing, from);
	struct mark mark = { from->record, from->source,
			     .time = on_timeline(from->source, record_event_time(from->record)) };

	if (mark.record->site) {
		mark.thread = find_thread(pairing, from);
		mark.span = mark.thread->innermost;
	} else {
		pairing->totals.gaps += mark.record->loss.gap > 0;
	}
	if (!(mark.thread && pair(pairing, state, &mark)) && pairing->sink->marked)
		pairing->sink->marked(pairing->sink, &mark);
	if (pairing->held > PAIRING_MAX_HELD) {
		pairing->totals.overflows++;
		break_threads(pairing, NULL, 0);
	}
}

void pairing_skip(struct pairing *pairing, const struct tn_record *from)
{
	const struct thread *thread = from->record->thread;
	struct span_thread *found = NULL;

	follow_source(pairing, from);
	if (from->record->site && (from->record->flags & RECORD_AFTER_BREAK)) {
		const struct thread_key key = { from->source->index, thread->pid, thread->tid };

		HASH_FIND(hh, pairing->threads, &key, sizeof(key), found);
	}
	if (found)
		end_generation(pairing, found, found->last_time);
}

struct pairing *pairing_new(struct span_sink *sink)
{
	return memory_copy(&(struct pairing){ sink }, sizeof(struct pairing));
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

	HASH_ITER(hh, pairing->threads, thread, next)
		forget_thread(pairing, thread, end_of_trace(pairing, thread->source, latest));
	for (struct span *span; (span = pairing->spare); free_span(span))
		pairing->spare = span->parent;
	vector_for_each(state, &pairing->sources) {
		naming_free(*state);
		free(*state);
	}
	vector_free(&pairing->sources);
	totals = pairing->totals;
	free(pairing);
	return totals;
}
