#include "why/subjects.h"

#include "util/text.h"
#include "util/units.h"

#define MAX_NAMES 50000
#define MAX_OPEN (65536 + MAX_OPEN_REQUESTS)
#define MAX_KEPT 200000 /* of all names together; past it, each keeps only its longest */

static struct span_name *find_name(struct subjects *subjects, const char *text, size_t length)
{
	return hash_find_name(subjects->names, text, length, MAX_NAMES);
}

static struct subject *new_subject(const struct subjects *subjects, const struct span_name *name,
				   const struct span *span)
{
	struct subject *subject = subject_of_span(span, subjects->evidence);

	subject->name = name;
	return subject;
}

/*
 * A span is also cut at the trace's end if its thread has died. That has no state, and is not
 * listed.
 */
static bool is_still_open(const struct subjects *subjects, const struct span *span)
{
	const struct trace_facts *facts = span->thread->source->facts;
	const struct thread_evidence *thread = evidence_find(
		subjects->evidence, span->thread->key.source, &span->thread->identity);

	if (!span->has_entry || !span->is_cut_by_end)
		return false;
	if (span->is_keyed && facts->session.snap_reason)
		return request_of(span)->is_listed;
	if (thread && thread->state_source)
		return thread->state.window.end > span->start;
	vector_for_each(open, &facts->summary.open_spans) {
		if (!open->is_keyed && open->thread.tid == span->thread->key.tid)
			return true;
	}
	return false;
}

/* The reason has the span's name between a colon and a space. `id` is NULL unless it is keyed. */
static bool caused_snap(const struct trace_source *source, const struct thread *thread,
			const uint64_t *id, struct window window, const char *component,
			const char *span)
{
	const struct session *session = &source->facts->session;
	const int64_t start = (int64_t)(session->cause.start + (uint64_t)source->wall_offset);
	bool is_named;
	char *words;

	if (!session->cause.tid || !session->snap_reason || window.start > start ||
	    window.end < start ||
	    (id ? session->cause.pid != thread->pid || session->cause.id != *id
		: session->cause.tid != thread->tid))
		return false;
	words = string_format(": %s%s%s ", component, *span ? "." : "", span);
	is_named = strstr(session->snap_reason, words);
	free(words);
	return is_named;
}

/* Inner spans close first, so of several with the name the first is the one that began last. */
static void keep_if_cause(struct subjects *subjects, const struct span_name *name,
			  const struct span *span)
{
	const struct tracepoint *entry = span->site->tracepoint;
	const uint64_t offset = span->thread->source->wall_offset;
	const struct window hits = { (int64_t)(span->entry.time + offset),
				     span->exit ? (int64_t)(span->exit->time + offset)
						: INT64_MAX };

	for (size_t i = 0; i < subjects->sources->count && entry->spans.count; i++) {
		const struct trace_source *source = subjects->sources->items[i];

		if (source->index != span->thread->key.source ||
		    !caused_snap(source, &span->thread->identity, span->is_keyed ? &span->id : NULL,
				 hits, entry->component, entry->spans.items[0]))
			continue;
		vector_reach(&subjects->snap_causes, i);
		if (!subjects->snap_causes.items[i])
			subjects->snap_causes.items[i] = new_subject(subjects, name, span);
	}
}

static bool is_wanted(const struct subjects *subjects, const char *name,
		      const struct tracepoint *tracepoint)
{
	return !subjects->pattern || text_matches(subjects->pattern, name) ||
	       (tracepoint && subjects->selectors->count &&
		selectors_match(subjects->selectors, tracepoint));
}

static bool passes_filter(const struct span_filter *filter, uint32_t tid, bool is_keyed,
			  uint64_t id)
{
	return (!filter->tid || (uint32_t)filter->tid == tid) &&
	       (!filter->has_id || (is_keyed && filter->id == id));
}

static void keep_if_long(struct subjects *subjects, struct span_name *name, const struct span *span)
{
	const size_t limit =
		HASH_COUNT(subjects->names) * subjects->limit > MAX_KEPT ? 1 : subjects->limit;
	stream_heap *longest = &name->longest;

	if ((longest->count >= limit && span_duration(span) <= longest->items[0].time) ||
	    !is_wanted(subjects, name->text, span->site->tracepoint) ||
	    !passes_filter(&subjects->filter, span->thread->key.tid, span->is_keyed, span->id))
		return;
	if (longest->count >= limit) {
		subject_free(longest->items[0].stream);
		heap_remove_first(longest);
	}
	heap_add(longest, span_duration(span), new_subject(subjects, name, span));
}

static void keep_open(struct subjects *subjects, struct subject *subject,
		      const struct tracepoint *tracepoint)
{
	vector_push(&subjects->open, subject);
	if (is_wanted(subjects, subject->name->text, tracepoint) &&
	    passes_filter(&subjects->filter, subject->thread.tid, subject->is_keyed, subject->id))
		vector_push(&subjects->wanted_open, subject);
}

void subjects_take_span(struct subjects *subjects, const struct span *span)
{
	struct span_name *name;

	if (span->cut && (subjects->open.count == MAX_OPEN || !is_still_open(subjects, span))) {
		subjects->cut += span->has_entry &&
				 is_wanted(subjects, span->name.data, span->site->tracepoint);
		return;
	}
	name = find_name(subjects, span->name.data, span->kind_length);
	keep_if_cause(subjects, name, span);
	if (span->cut) {
		keep_open(subjects, new_subject(subjects, name, span), span->site->tracepoint);
		return;
	}
	histogram_add(&name->durations, span_duration(span));
	keep_if_long(subjects, name, span);
}

struct subject *subjects_copy_span(struct subjects *subjects, const struct span *span)
{
	if (span->cut && !is_still_open(subjects, span))
		return NULL;
	return new_subject(subjects, find_name(subjects, span->name.data, span->kind_length), span);
}

static bool was_paired(const struct subjects *subjects, size_t count,
		       const struct trace_source *source, const struct open_span *listed)
{
	for (size_t i = 0; i < count; i++) {
		const struct subject *open = subjects->open.items[i];

		if (!open->is_keyed && open->source->index == source->index &&
		    open->thread.tid == listed->thread.tid && open->since <= listed->since)
			return true;
	}
	return false;
}

static struct subject *new_listed(struct subjects *subjects, const struct trace_source *source,
				  const struct open_span *listed)
{
	struct subject *subject = subject_of_listed(listed, source, subjects->evidence);

	subject->name = find_name(subjects, listed->name, strlen(listed->name));
	return subject;
}

void subjects_take_listed(struct subjects *subjects, const struct trace_source *source,
			  const struct open_span *listed)
{
	struct subject *subject;
	size_t place = 0;

	if (subjects->open.count >= MAX_OPEN)
		return;
	subject = new_listed(subjects, source, listed);
	keep_open(subjects, subject, NULL);
	while (subjects->sources->items[place] != source)
		place++;
	vector_reach(&subjects->snap_causes, place);
	if (!subjects->snap_causes.items[place] &&
	    caused_snap(source, &listed->thread, listed->is_keyed ? &listed->id : NULL,
			subject->window, listed->name, ""))
		subjects->snap_causes.items[place] = new_listed(subjects, source, listed);
}

void subjects_add_listed(struct subjects *subjects)
{
	const size_t paired = subjects->open.count;

	for (size_t i = 0; i < subjects->sources->count; i++) {
		const struct trace_source *source = subjects->sources->items[i];

		vector_reach(&subjects->snap_causes, i);
		vector_for_each(listed, &source->facts->summary.open_spans) {
			if (!listed->is_keyed && source_is_last_file(subjects->sources, source) &&
			    !was_paired(subjects, paired, source, listed))
				subjects_take_listed(subjects, source, listed);
		}
	}
}

uint64_t subject_median(const struct subject *subject)
{
	return histogram_percentile(&subject->name->durations, 50);
}

bool subjects_are_same(const struct subject *a, const struct subject *b)
{
	return a->name == b->name && a->thread.tid == b->thread.tid &&
	       a->window.start == b->window.start && a->id == b->id;
}

static int compare_worst_first(const void *left, const void *right)
{
	const struct subject *a = *(struct subject *const *)left,
			     *b = *(struct subject *const *)right;
	const __int128 over_a = (__int128)window_length(a->window) - subject_median(a),
		       over_b = (__int128)window_length(b->window) - subject_median(b);

	return compare_numbers(over_b, over_a)
		       ?: compare_numbers(window_length(b->window), window_length(a->window))
		       ?: compare_numbers(a->window.start, b->window.start);
}

static subject_vector list_all(const struct subjects *subjects)
{
	subject_vector list = { 0 };

	for (const struct span_name *name = subjects->names; name; name = name->hh.next) {
		vector_for_each(entry, &name->longest)
			vector_push(&list, entry->stream);
	}
	vector_for_each(open, &subjects->wanted_open)
		vector_push(&list, *open);
	return list;
}

subject_vector subjects_list_worst(const struct subjects *subjects)
{
	subject_vector list = list_all(subjects);

	vector_sort(&list, compare_worst_first);
	list.count = list.count < subjects->limit ? list.count : subjects->limit;
	return list;
}

struct window *subjects_list_windows(const struct subjects *subjects, const subject_vector *others,
				     size_t *count)
{
	subject_vector list = list_all(subjects);
	struct window *windows;

	vector_for_each(other, others)
		vector_push(&list, *other);
	vector_for_each(cause, &subjects->snap_causes) {
		if (*cause)
			vector_push(&list, *cause);
	}
	windows = memory_zeroed(list.count + 1, sizeof(*windows));
	for (*count = 0; *count < list.count; ++*count)
		windows[*count] = list.items[*count]->window;
	vector_free(&list);
	return windows;
}

static void free_name(struct span_name *name)
{
	vector_for_each(entry, &name->longest)
		subject_free(entry->stream);
	vector_free(&name->longest);
	histogram_free(&name->durations);
	free(name);
}

static void free_subjects(subject_vector *list)
{
	vector_for_each(subject, list)
		subject_free(*subject);
	vector_free(list);
}

void subjects_free(struct subjects *subjects)
{
	free_subjects(&subjects->open);
	free_subjects(&subjects->snap_causes);
	vector_free(&subjects->wanted_open);
	hash_release_all(subjects->names, free_name);
}
