#include "why/evidence.h"

#include <sys/param.h>

#include "util/units.h"

#define MAX_EPISODES 800000
#define MAX_POOL_SIZE (64 * MIB)
#define MAX_THREADS 65536
#define MAX_CRASHES 1024
#define MAX_CLOSED 16
#define LIVE_DIVISOR 8 /* of the first three, for a feed */
#define MAX_TEXT_LENGTH 1024
/* A span that has been open this many times as long as a wait is a loop, not one request. */
#define LOOP_FACTOR 20

struct thread_evidence *evidence_find(const struct evidence *evidence, uint32_t source,
				      const struct thread *thread)
{
	const struct thread_key key = span_key_of(source, thread).thread;
	struct thread_evidence *found;

	HASH_FIND(hh, evidence->threads, &key, sizeof(key), found);
	return found;
}

/* NULL if there are too many. */
static struct thread_evidence *find_or_add(struct evidence *evidence, uint32_t source,
					   const struct thread *thread)
{
	struct thread_evidence *found = evidence_find(evidence, source, thread);

	if (!found && HASH_COUNT(evidence->threads) < MAX_THREADS) {
		found = memory_zeroed(1, sizeof(*found));
		found->key = span_key_of(source, thread).thread;
		HASH_ADD(hh, evidence->threads, key, sizeof(found->key), found);
	}
	if (found)
		found->identity = *thread;
	return found;
}

/* ---- The spans that a thread is blamed in ---- */

static void follow_thread(struct evidence *evidence, struct span_thread *paired)
{
	struct thread_evidence *thread = paired->data;

	evidence->has_times |= paired->identity.times.since != 0;
	if (thread)
		return;
	paired->data = thread = find_or_add(evidence, paired->key.source, &paired->identity);
	if (thread)
		thread->paired = paired;
}

void evidence_open_span(struct evidence *evidence, struct span *span)
{
	if (!span->is_keyed)
		follow_thread(evidence, span->thread);
}

void evidence_enter_scope(struct evidence *evidence, const struct scope *scope)
{
	follow_thread(evidence, scope->thread);
}

void evidence_forget_thread(struct span_sink *unused, struct span_thread *thread)
{
	(void)unused;
	if (thread->data)
		((struct thread_evidence *)thread->data)->paired = NULL;
}

static void copy_span(struct closed_span *copy, const struct span *span, struct window window)
{
	copy->window = window;
	copy->name.length = 0;
	buffer_add(&copy->name, span->name.data, span->name.length);
	copy->kind_length = span->kind_length;
	record_copy(&copy->entry, &span->entry, &copy->entry_storage);
}

/* Of the spans that ended since any time, the longest is thus always among those kept. */
static void keep_closed(struct thread_evidence *thread, const struct span *span,
			struct window window, bool is_outermost)
{
	while (thread->closed_count &&
	       window_length(thread->closed.items[thread->closed_count - 1].window) <=
		       window_length(window))
		thread->closed_count--;
	if (thread->closed_count == MAX_CLOSED) {
		const struct closed_span oldest = thread->closed.items[0];

		vector_remove(&thread->closed, 0);
		vector_push(&thread->closed, oldest);
		thread->closed_count--;
	}
	vector_reach(&thread->closed, thread->closed_count);
	copy_span(&thread->closed.items[thread->closed_count++], span, window);
	if (is_outermost)
		copy_span(&thread->last_outermost, span, window);
}

void evidence_close_span(const struct span *span)
{
	if (span->thread->data && !span->cut && span->entry_times.since)
		keep_closed(span->thread->data, span, (struct window){ span->start, span->end },
			    !span->parent);
}

void evidence_leave_scope(struct span_sink *unused, const struct scope *scope)
{
	(void)unused;
	if (scope->thread->data && scope->thread->identity.times.since)
		keep_closed(scope->thread->data, scope->span,
			    (struct window){ scope->start, scope->end }, !scope->outer);
}

void span_add_text(const struct buffer *name, size_t kind_length, const struct record *entry,
		   struct buffer *out)
{
	const size_t start = out->length, label = kind_length + strlen(": ");

	if (entry->site)
		record_add_text(entry, out);
	if (out->length == start && name->length > label)
		buffer_add(out, name->data + label, name->length - label);
}

static struct span_label label_of(struct evidence *evidence, const struct buffer *name,
				  size_t kind_length, const struct record *entry)
{
	struct buffer *text = &evidence->scratch;

	text->length = 0;
	span_add_text(name, kind_length, entry, text);
	return (struct span_label){ pool_keep(&evidence->pool, name->data, kind_length),
				    pool_keep(&evidence->pool, buffer_string(text),
					      MIN(text->length, MAX_TEXT_LENGTH)) };
}

static struct span_label label_of_closed(struct evidence *evidence, const struct closed_span *span)
{
	return label_of(evidence, &span->name, span->kind_length, &span->entry);
}

/* From when the thread has been in an open span, or in a scope of it, until the wait's end. */
static struct window time_in(const struct span_thread *thread, const struct span *span,
			     struct window wait)
{
	const struct scope *scope = span->is_keyed ? thread->scope : NULL;

	while (scope && scope->span != span)
		scope = scope->outer;
	return (struct window){ scope ? scope->start : span->start, wait.end };
}

/* The outermost open span that is no loop around all the thread's work, or else the innermost. */
static const struct span *choose_open(const struct span_thread *thread, struct window wait,
				      bool *is_loop)
{
	const struct span *span = thread ? span_chosen(span_thread_current(thread)) : NULL;
	const uint64_t limit = window_length(wait) ? LOOP_FACTOR * window_length(wait) : UINT64_MAX;

	*is_loop = span && window_length(time_in(thread, span, wait)) > limit;
	while (span && span->parent && !span->is_keyed &&
	       window_length(time_in(thread, span->parent, wait)) <= limit)
		span = span->parent;
	return span;
}

static void find_spans(struct evidence *evidence, const struct thread_evidence *thread,
		       struct window wait, struct culprit *culprit)
{
	bool is_loop;
	const struct span *open = choose_open(thread->paired, wait, &is_loop);
	const uint64_t in_open =
		open ? window_length(window_overlap(time_in(thread->paired, open, wait), wait)) : 0;
	const uint64_t half = window_length(wait) / 2;
	const struct closed_span *closed = NULL;
	uint64_t most = 0;

	for (size_t i = 0; i < thread->closed_count; i++) {
		const uint64_t overlap =
			window_length(window_overlap(thread->closed.items[i].window, wait));

		closed = overlap > most ? &thread->closed.items[i] : closed;
		most = MAX(most, overlap);
	}
	if (closed && (!open || (is_loop ? most > half : most > in_open))) {
		culprit->span = label_of_closed(evidence, closed);
		return;
	}
	if (open)
		culprit->span = label_of(evidence, &open->name, open->kind_length, &open->entry);
	if ((!open || in_open < half) && thread->last_outermost.name.length)
		culprit->previous = label_of_closed(evidence, &thread->last_outermost);
}

/* A process is no longer traced when its exit wakes others, so it then has only a pid and a name.
 */
static const struct thread_evidence *find_culprit(const struct evidence *evidence, uint32_t source,
						  const struct thread *who)
{
	const struct thread_evidence *thread =
		evidence_find(evidence, source, &(struct thread){ who->pid, who->tid ?: who->pid });

	return thread && (who->tid || !strcmp(thread->identity.name, who->name)) ? thread : NULL;
}

static const struct culprit *keep_culprit(struct evidence *evidence, uint32_t source,
					  const struct thread *who, struct window wait)
{
	const struct thread_evidence *thread = find_culprit(evidence, source, who);
	struct culprit culprit = { *who };

	if (!who->tid && !who->name[0])
		return NULL;
	if (thread)
		culprit.thread.tid = thread->key.tid;
	if (thread && evidence->pool.size < MAX_POOL_SIZE / 2)
		find_spans(evidence, thread, wait, &culprit);
	return pool_keep(&evidence->pool, &culprit, sizeof(culprit));
}

/* ---- Episodes ---- */

const struct call_stack *call_stack_keep(struct pool *pool, const struct record *record,
					 struct buffer *scratch)
{
	if (!record->stack_depth)
		return NULL;
	scratch->length = 0;
	buffer_add(scratch, &(struct call_stack){ record->stack_depth }, sizeof(struct call_stack));
	buffer_add(scratch, record->stack, record->stack_depth * sizeof(*record->stack));
	return pool_keep(pool, scratch->data, scratch->length);
}

static const struct situation *keep_situation(struct evidence *evidence,
					      const struct record *record)
{
	const struct activity *activity = record->activity;
	struct pool *pool = &evidence->pool;
	struct situation situation = { pool_keep_string(pool, activity->call),
				       pool_keep_string(pool, activity->detail),
				       call_stack_keep(pool, record, &evidence->scratch),
				       pool_keep_string(pool, activity->no_stack),
				       activity->address,
				       activity->has_address,
				       activity->holder.tid != 0,
				       activity->cause };

	return pool_keep(pool, &situation, sizeof(situation));
}

static struct episode episode_of(struct evidence *evidence, const struct mark *mark)
{
	const struct record *record = mark->record;
	const struct activity *activity = record->activity;
	const uint64_t end = (uint64_t)mark_activity_end(mark);
	const uint64_t length =
		record->kind == RECORD_SAMPLE ? 0 : activity->duration + activity->between;
	const struct window window = { (int64_t)(end - length), (int64_t)end };

	return (struct episode){
		window,
		activity->duration,
		keep_situation(evidence, record),
		keep_culprit(evidence, mark->source->index, &activity->by, window),
		keep_culprit(evidence, mark->source->index, &activity->holder, window),
		record->kind == RECORD_WAIT ? activity->count : 1,
		record->kind,
		.others_share = activity->by_others < activity->duration
					? (unsigned __int128)activity->by_others * WHOLE_EPISODE /
						  activity->duration
					: 0,
	};
}

/*
 * A wait for a mutex that times out has no waker, so its last holder is the last thread that was
 * woken to take it. That is found here and not in causes.c, while the holder's span is still known.
 */
static void follow_handovers(struct evidence *evidence, uint32_t source,
			     const struct thread *thread, struct episode *wait)
{
	const uint64_t address = wait->situation->address;
	struct handover *last = &evidence->handovers[address / sizeof(address) % HANDOVER_COUNT];

	if (wait->by && wait->holder)
		*last = (struct handover){ source, address, wait->window.end, *thread };
	if (wait->by || last->source != source || last->address != address ||
	    last->taker.pid != thread->pid || last->taker.tid == thread->tid ||
	    last->time <= wait->window.start)
		return;
	wait->by = keep_culprit(evidence, source, &last->taker,
				(struct window){ last->time, wait->window.end });
	wait->by_is_inferred = true;
	/* A first holder that has exited is not in the record. */
	wait->holder = wait->holder ? wait->holder : wait->by;
}

static void add_episode(struct evidence *evidence, struct thread_evidence *thread,
			const struct episode *episode)
{
	size_t place = thread->episodes.count;

	while (evidence->is_live && place &&
	       thread->episodes.items[place - 1].window.end > episode->window.end)
		place--;
	vector_insert(&thread->episodes, place, *episode);
	thread->longest_window = MAX(thread->longest_window, window_length(episode->window));
	evidence->episode_count++;
}

void evidence_take(struct evidence *evidence, const struct mark *mark)
{
	const struct record *record = mark->record;
	struct thread_evidence *thread;
	struct episode episode;

	if (!record_has_activity(record) || (evidence->is_live && record_is_thread_state(record)))
		return;
	thread = find_or_add(evidence, mark->source->index, record->thread);
	if (!thread || evidence->pool.size > MAX_POOL_SIZE ||
	    (record->kind == RECORD_CRASH && evidence->crashes.count == MAX_CRASHES)) {
		evidence->left_out++;
		return;
	}
	episode = episode_of(evidence, mark);
	evidence->has_samples |= record->kind == RECORD_SAMPLE;
	if (record->kind == RECORD_CRASH) {
		vector_push(&evidence->crashes,
			    (struct crash){ *record->thread, mark->source, episode.window.end,
					    episode.situation });
	} else if (record->kind == RECORD_STATE) {
		thread->state_source = mark->source;
		thread->state = episode;
		thread->state_times = (struct times_reading){ record->time - record->activity->ago,
							      record->activity->times };
		evidence->has_times |= record->activity->times.since != 0;
	} else {
		if (situation_is_futex(episode.situation))
			follow_handovers(evidence, mark->source->index, record->thread, &episode);
		add_episode(evidence, thread, &episode);
	}
}

bool evidence_is_full(const struct evidence *evidence)
{
	return evidence->episode_count >= MAX_EPISODES;
}

static int compare_starts(const void *left, const void *right)
{
	return compare_numbers(((const struct window *)left)->start,
			       ((const struct window *)right)->start);
}

static int compare_to_window(const void *key, const void *item)
{
	const struct window *a = key, *b = item;

	return a->end < b->start ? -1 : a->start > b->end;
}

/* Returns how many are left, none of which overlap. */
static size_t join_windows(struct window *windows, size_t count)
{
	size_t kept = 0;

	if (count)
		qsort(windows, count, sizeof(*windows), compare_starts);
	for (size_t i = 0; i < count; i++) {
		if (kept && windows[i].start <= windows[kept - 1].end)
			windows[kept - 1].end = MAX(windows[kept - 1].end, windows[i].end);
		else
			windows[kept++] = windows[i];
	}
	return kept;
}

/* Each thread keeps a quarter for spans that are still open, and up to as many for the windows. */
void evidence_thin(struct evidence *evidence, struct window *windows, size_t count)
{
	count = join_windows(windows, count);
	evidence->episode_count = 0;
	for (struct thread_evidence *thread = evidence->threads; thread; thread = thread->hh.next) {
		const size_t quarter = (thread->episodes.count + 3) / 4;
		size_t kept = 0;

		for (size_t i = 0; i < thread->episodes.count; i++) {
			const struct episode *episode = &thread->episodes.items[i];
			const bool is_wanted =
				count && bsearch(&episode->window, windows, count, sizeof(*windows),
						 compare_to_window);

			if (i + quarter >= thread->episodes.count || (is_wanted && kept < quarter))
				thread->episodes.items[kept++] = *episode;
			else
				evidence->left_out += is_wanted;
		}
		thread->episodes.count = kept;
		evidence->episode_count += kept;
	}
}

static int compare_ends(const void *left, const void *right)
{
	return compare_numbers(((const struct episode *)left)->window.end,
			       ((const struct episode *)right)->window.end);
}

/* A wait that a snap found still going on has a record of its own if a later file has its end. */
static bool has_later_wait(const struct thread_evidence *thread)
{
	vector_for_each(episode, &thread->episodes) {
		if (episode->kind == RECORD_WAIT && episode->window.end > thread->state.window.end)
			return true;
	}
	return false;
}

void evidence_finish(struct evidence *evidence)
{
	for (struct thread_evidence *thread = evidence->threads; thread; thread = thread->hh.next) {
		if (thread->state.duration && !has_later_wait(thread))
			add_episode(evidence, thread, &thread->state);
		vector_sort(&thread->episodes, compare_ends);
	}
}

static const struct episode *first_ending_from(const struct thread_evidence *thread, int64_t time)
{
	size_t low = 0, high = thread->episodes.count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (thread->episodes.items[middle].window.end < time)
			low = middle + 1;
		else
			high = middle;
	}
	return thread->episodes.items ? thread->episodes.items + low : NULL;
}

const struct episode *episodes_near(const struct thread_evidence *thread, struct window window,
				    const struct episode **end)
{
	int64_t last;

	if (__builtin_add_overflow(window.end, thread->longest_window + 1, &last))
		last = INT64_MAX;
	*end = first_ending_from(thread, MAX(last, window.start));
	return first_ending_from(thread, window.start);
}

static void free_closed(struct closed_span *span)
{
	buffer_free(&span->name);
	buffer_free(&span->entry_storage);
}

static void free_thread(struct thread_evidence *thread)
{
	vector_for_each(span, &thread->closed)
		free_closed(span);
	free_closed(&thread->last_outermost);
	vector_free(&thread->closed);
	vector_free(&thread->episodes);
	free(thread);
}

void evidence_free(struct evidence *evidence)
{
	hash_release_all(evidence->threads, free_thread);
	vector_free(&evidence->crashes);
	pool_free(&evidence->pool);
	buffer_free(&evidence->scratch);
}

void evidence_limit(struct evidence *evidence, int64_t time)
{
	if (evidence->episode_count < MAX_EPISODES / LIVE_DIVISOR &&
	    evidence->pool.size < MAX_POOL_SIZE / LIVE_DIVISOR &&
	    HASH_COUNT(evidence->threads) < MAX_THREADS / LIVE_DIVISOR)
		return;
	for (const struct thread_evidence *thread = evidence->threads; thread;
	     thread = thread->hh.next) {
		if (thread->paired)
			thread->paired->data = NULL;
	}
	evidence_free(evidence);
	*evidence = (struct evidence){ .is_live = true, .complete_from = time };
}
