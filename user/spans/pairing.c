#include "spans/paired.h"

/* An export starts each 1 ns before the last, and records are further apart than this. */
#define MAX_UNKNOWN_STARTS 128

static void open_span(struct pairing *pairing, const struct mark *mark)
{
	struct span *span;

	if (mark->span && mark->span->depth + 1 == PAIRING_MAX_DEPTH) {
		pairing->totals.overflows++;
		while (mark->thread->innermost)
			threads_pop(pairing, mark->thread, NULL, mark->time);
	}
	span = threads_new_span(pairing, mark->thread);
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
	threads_push(pairing, span, mark->record, mark->time);
}

static uint64_t stack_pointer_of(const struct span *span)
{
	return span->entry.site ? record_stack_pointer(&span->entry) : 0;
}

/* Cuts the calls that the stack has left behind, and all inside them. */
static void cut_abandoned(struct pairing *pairing, struct mark *mark)
{
	const uint64_t now = record_stack_pointer(mark->record);
	uint32_t count = 0;

	for (const struct span *span = mark->span; now && span; span = span->outer) {
		const uint64_t at_entry = stack_pointer_of(span);

		if (call_was_abandoned(at_entry, now, mark->record->site->type == TYPE_ENTRY))
			count = mark->span->depth - span->depth + 1;
		else if (at_entry)
			break;
	}
	for (; count; count--)
		threads_pop(pairing, mark->thread, NULL, mark->time);
	mark->span = mark->thread->innermost;
}

static bool is_closed_by(const struct span *span, const struct record *record, size_t name)
{
	const struct tracepoint *entry = span->site->tracepoint, *exit = record->site->tracepoint;

	if (!call_may_pair(stack_pointer_of(span), record_stack_pointer(record)))
		return false;
	if (!exit->spans.count)
		return !entry->spans.count && entry->component == exit->component;
	return tracepoint_opens(entry, exit->component, exit->spans.items[name]);
}

static bool is_named_by(const struct span *span, const struct record *exit)
{
	for (size_t name = 0; !name || name < exit->site->tracepoint->spans.count; name++) {
		if (is_closed_by(span, exit, name))
			return true;
	}
	return false;
}

/* An exit may name several spans. Of the innermost of each, this is the outermost. */
static const struct span *last_closed_by(const struct span *innermost, const struct record *exit)
{
	const struct span *last = NULL;

	for (size_t name = 0; !name || name < exit->site->tracepoint->spans.count; name++) {
		const struct span *span = innermost;

		while (span && !is_closed_by(span, exit, name))
			span = span->outer;
		if (span && (!last || span->depth < last->depth))
			last = span;
	}
	return last;
}

/* Other programs' failure probes also fire when nothing was open. */
static bool implies_entry(const struct site *exit)
{
	return exit->type == TYPE_EXIT || exit->file;
}

static bool had_earlier_start(struct source_state *state, const struct mark *mark)
{
	const struct site *site = mark->record->site;

	return !mark->span && mark->thread->unknown_starts < MAX_UNKNOWN_STARTS &&
	       implies_entry(site) && naming_has_entry(state, site->tracepoint);
}

/* Returns false if it closed nothing. */
static bool close_spans(struct pairing *pairing, struct source_state *state,
			const struct mark *mark)
{
	const struct record *exit = mark->record;
	const struct span *last = last_closed_by(mark->span, exit);
	struct span_thread *thread = mark->thread;

	if (!last && had_earlier_start(state, mark)) {
		struct span *span =
			thread->outside ? thread->outside : threads_new_span(pairing, thread);

		thread->outside = NULL;
		thread->unknown_starts++;
		threads_push(pairing, span, mark->record, thread->first_time);
		threads_pop(pairing, thread, mark->record, mark->time);
		return true;
	}
	for (uint32_t left = last ? mark->span->depth - last->depth + 1 : 0; left; left--)
		threads_pop(pairing, thread,
			    is_named_by(thread->innermost, exit) ? mark->record : NULL, mark->time);
	pairing->totals.stray_exits +=
		!last && pairing->choice == CHOSEN && implies_entry(mark->record->site);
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

	if (pairing->choice == REMOVED || (span ? !span->is_shown : pairing->choice != CHOSEN))
		return;
	if (!span && !mark->thread->outside)
		mark->thread->outside = threads_new_span(pairing, mark->thread);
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
	threads_count_bytes(pairing, span);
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
		threads_break(pairing, state, 0);
	state->damage = trace_reader_damage(source->reader);
	state->last_time = on_timeline(source, record->time);
	naming_catch_up(state, trace_reader_catalog(source->reader));
	/* A full ring marks just the threads that it cost a record. */
	if (!record->site && strcmp(record->loss.cause, LOSS_RING_FULL) != 0)
		threads_break(pairing, state, record->loss.pid);
	return state;
}

/* Returns false for what is no part of a span. */
static bool pair(struct pairing *pairing, struct source_state *state, struct mark *mark)
{
	const struct site *site = mark->record->site;

	if (!mark->thread->process)
		threads_begin_generation(state, mark->thread);
	mark->thread->last_time = state->last_time;
	pairing->held += naming_note_label(state, mark->thread, mark->record);
	if (site->has_stack_pointer)
		cut_abandoned(pairing, mark);
	if (site->type == TYPE_ENTRY)
		open_span(pairing, mark);
	else if (site->type == TYPE_TAG)
		bind_tag(pairing, mark);
	else
		return type_is_exit(site->type) && close_spans(pairing, state, mark);
	return true;
}

static bool is_passed_on(enum choice choice, const struct mark *mark)
{
	const enum tracepoint_type type = mark->record->site->type;
	const bool is_link = type == TYPE_LINK_OUT || type == TYPE_LINK_IN;

	if (mark->span && mark->span->is_shown && (is_link || type == TYPE_ALLOC))
		return choice != REMOVED;
	return choice == CHOSEN && !(mark->span && is_link);
}

static void take_hit(struct pairing *pairing, struct source_state *state, struct mark *mark)
{
	mark->span = mark->thread->innermost;
	if (!pair(pairing, state, mark) && is_passed_on(pairing->choice, mark) &&
	    pairing->sink->marked) {
		mark->span = nearest_shown(mark->span);
		pairing->sink->marked(pairing->sink, mark);
	}
	if (pairing->held > PAIRING_MAX_HELD) {
		pairing->totals.overflows++;
		vector_for_each(each, &pairing->sources)
			threads_break(pairing, *each, 0);
	}
}

void pairing_take(struct pairing *pairing, const struct tn_record *from, enum choice choice)
{
	struct source_state *state = follow_source(pairing, from);
	struct mark mark = { from->record, from->source };

	if (choice == OUT_OF_RANGE) {
		/* It can still say that its thread's spans are broken. */
		if (mark.record->site && (mark.record->flags & RECORD_AFTER_BREAK))
			threads_find(pairing, from);
		return;
	}
	pairing->choice = choice;
	mark.time = on_timeline(from->source, record_event_time(from->record));
	if (mark.record->site) {
		mark.thread = threads_find(pairing, from);
		take_hit(pairing, state, &mark);
		return;
	}
	pairing->totals.gaps += mark.record->loss.gap > 0;
	if (pairing->sink->marked)
		pairing->sink->marked(pairing->sink, &mark);
}

struct pairing *pairing_new(struct span_sink *sink)
{
	return memory_copy(&(struct pairing){ sink }, sizeof(struct pairing));
}
