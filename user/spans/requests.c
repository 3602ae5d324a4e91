#include "spans/requests.h"

#include <sys/param.h>
#include <utlist.h>

#define MAX_SCOPES 4096    /* that are kept for one request */
#define MAX_SCOPE_DEPTH 64 /* past this, a thread's scopes seem to have no exits */
#define MAX_NESTING 8      /* of requests that began in a scope of another */
#define MAX_PROCESSES_KEPT 65536

struct request_key {
	uint32_t source;
	uint32_t pid;
	uint64_t name; /* a hash */
	uint64_t id;
};

struct open_request {
	struct request common;
	struct request_key key;
	struct request_process *process;  /* NULL once it has ended */
	struct open_request *prev, *next; /* among that process's */
	uint32_t holders; /* its open scopes and children, and itself until it ends */
	bool was_skipped; /* a filter left out its exit */
	struct kept_exit *exit;
	UT_hash_handle hh;
};

struct kept_exit {
	struct record record;
	struct thread thread;
	struct buffer storage;
};

struct request_process {
	struct thread_key key; /* with no tid */
	struct open_request *requests;
	int64_t last_break;
	UT_hash_handle hh;
};

struct open_scope {
	struct scope common;
	struct request_key key;
	uint32_t nesting; /* how many scopes are outside it */
	size_t index;     /* among its request's, if it has one; past them if it is not kept */
};

static struct open_request *open_request_of(struct span *span)
{
	return container_of(span, struct open_request, common.span);
}

static struct open_scope *open_scope_of(struct scope *scope)
{
	return scope ? container_of(scope, struct open_scope, common) : NULL;
}

static struct request_key key_of(uint32_t source, const struct request_hit *hit)
{
	const struct tracepoint *tracepoint = hit->hit->site->tracepoint;
	const char *span = tracepoint->spans.items[0];

	return (struct request_key){
		source, hit->hit->thread->pid,
		(uint64_t)hash_bytes(tracepoint->component, strlen(tracepoint->component)) << 32 |
			hash_bytes(span, strlen(span)),
		hit->id
	};
}

static struct open_request *find(const struct request_set *set, const struct request_key *key)
{
	struct open_request *found;

	HASH_FIND(hh, set->open, key, sizeof(*key), found);
	return found;
}

/* ---- Ending ---- */

void requests_count_bytes(struct request_set *set, struct span *span)
{
	set->held -= span->held;
	span->held = sizeof(struct open_request) + span_buffer_bytes(span) +
		     request_of(span)->scopes.capacity * sizeof(struct scope_time);
	set->held += span->held;
}

void requests_hold(struct span *span)
{
	if (span && span->is_keyed)
		open_request_of(span)->holders++;
}

void requests_release(struct request_set *set, struct span *span)
{
	struct open_request *request = span && span->is_keyed ? open_request_of(span) : NULL;

	if (!request || --request->holders)
		return;
	if (span->is_chosen && set->sink->closed)
		set->sink->closed(set->sink, span);
	requests_release(set, span->parent);
	set->held -= span->held;
	if (request->exit)
		buffer_free(&request->exit->storage);
	free(request->exit);
	vector_free(&request->common.scopes);
	span_free_buffers(span);
	free(request);
}

static const struct record *keep_exit(struct open_request *request, const struct record *exit)
{
	struct kept_exit *kept = request->exit = memory_zeroed(1, sizeof(*kept));

	record_copy(&kept->record, exit, &kept->storage);
	kept->thread = *exit->thread;
	kept->record.thread = &kept->thread;
	return &kept->record;
}

static void end_request(struct request_set *set, struct open_request *request,
			const struct record *exit, int64_t time)
{
	HASH_DEL(set->open, request);
	DL_DELETE(request->process->requests, request);
	request->process = NULL;
	span_end(&request->common.span,
		 exit && request->holders > 1 ? keep_exit(request, exit) : exit, time, set->totals,
		 set->sink);
	requests_release(set, &request->common.span);
}

/* `exit` is NULL if it has none. Only the first call for a scope counts. */
static void end_scope_time(struct open_scope *scope, const struct record *exit, int64_t time)
{
	struct scope_time *kept;

	if (!scope->common.span || scope->index >= request_of(scope->common.span)->scopes.count)
		return;
	kept = &request_of(scope->common.span)->scopes.items[scope->index];
	kept->end = MAX(time, kept->start);
	kept->has_exit = exit;
	kept->exit_times = exit ? exit->thread->times : (struct thread_times){ 0 };
	scope->index = SIZE_MAX;
}

static int64_t on_timeline(const struct trace_source *source, uint64_t time)
{
	return time ? (int64_t)(time + (uint64_t)source->wall_offset) : INT64_MIN;
}

/* If an entry on another thread was overwritten since, this exit may be that one's. */
static bool may_be_anothers(const struct request *request, const struct record *exit)
{
	const struct trace_source *source = request->thread.source;

	return request->span.has_entry && exit->thread->tid != request->thread.key.tid &&
	       request->span.start < on_timeline(source, source->facts->session.overwrites.entry);
}

/* The exit has its thread's times, so a scope that it is in ends with it. */
static void end_own_scopes(struct open_request *request, const struct request_hit *exit)
{
	for (struct scope *scope = exit->thread->scope; scope; scope = scope->outer) {
		if (scope->span == &request->common.span)
			end_scope_time(open_scope_of(scope), exit->hit, exit->time);
	}
}

bool requests_close(struct request_set *set, const struct request_hit *exit)
{
	const struct request_key key = key_of(exit->thread->key.source, exit);
	struct open_request *request = find(set, &key);
	const bool is_paired =
		request && !request->was_skipped && !may_be_anothers(&request->common, exit->hit);

	if (is_paired)
		end_own_scopes(request, exit);
	if (request)
		end_request(set, request, is_paired ? exit->hit : NULL, exit->time);
	return is_paired;
}

void requests_skip(struct request_set *set, uint32_t source, const struct request_hit *hit)
{
	const struct request_key key = key_of(source, hit);
	struct open_request *request = find(set, &key);

	if (request && type_is_scope(hit->hit->site->type))
		request->common.known_until = MIN(request->common.known_until, hit->time);
	else if (request)
		request->was_skipped = true;
}

/* ---- Processes ---- */

static struct request_process *find_process(const struct request_set *set, uint32_t source,
					    uint32_t pid)
{
	const struct thread_key key = { source, pid };
	struct request_process *found;

	HASH_FIND(hh, set->processes, &key, sizeof(key), found);
	return found;
}

static void forget_idle_processes(struct request_set *set)
{
	struct request_process *process, *next;

	HASH_ITER(hh, set->processes, process, next) {
		if (process->requests)
			continue;
		HASH_DEL(set->processes, process);
		free(process);
	}
}

static struct request_process *process_of(struct request_set *set, const struct request_key *key)
{
	struct request_process *process = find_process(set, key->source, key->pid);

	if (process)
		return process;
	if (HASH_COUNT(set->processes) == MAX_PROCESSES_KEPT + MAX_OPEN_REQUESTS)
		forget_idle_processes(set);
	process = memory_copy(
		&(struct request_process){ { key->source, key->pid }, .last_break = INT64_MIN },
		sizeof(*process));
	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): HASH_DEL has moved the head
	HASH_ADD(hh, set->processes, key, sizeof(process->key), process);
	return process;
}

static void break_process(struct request_set *set, struct request_process *process, int64_t time)
{
	process->last_break = time;
	while (process->requests)
		end_request(set, process->requests, NULL, time);
}

void requests_break(struct request_set *set, uint32_t source, uint32_t pid, int64_t time)
{
	struct request_process *process = pid ? find_process(set, source, pid) : set->processes;

	for (; process; process = pid ? NULL : process->hh.next) {
		if (process->key.source == source)
			break_process(set, process, time);
	}
}

void requests_break_since(struct request_set *set, const struct thread_key *thread, int64_t last,
			  int64_t time)
{
	struct request_process *process = find_process(set, thread->source, thread->pid);

	if (process && process->last_break <= last)
		break_process(set, process, time);
}

/* ---- Opening ---- */

struct span *requests_new(const struct request_hit *hit, bool has_entry)
{
	struct open_request *request = memory_zeroed(1, sizeof(*request));
	const struct span_thread *thread = hit->thread;
	struct span *span = &request->common.span;

	request->holders = 1;
	request->key = key_of(thread->key.source, hit);
	request->common.thread = (struct span_thread){ thread->key, thread->identity,
						       thread->source, thread->first_time };
	request->common.known_from =
		on_timeline(thread->source, thread->source->facts->session.overwrites.any);
	request->common.known_until = INT64_MAX;
	*span = (struct span){ .is_keyed = true,
			       .id = hit->id,
			       .thread = &request->common.thread,
			       .start = has_entry ? hit->time : thread->first_time,
			       .site = hit->hit->site };
	if (has_entry)
		span_keep_entry(span, hit->hit);
	return span;
}

/* A request that begins in the scope of one with the same name follows it, and is not its child. */
static struct span *find_parent(const struct span *span, const struct scope *scope)
{
	struct span *parent = scope && span->has_entry ? span_chosen(scope->span) : NULL;
	size_t nesting = 0;

	for (const struct span *above = parent; above; above = above->parent) {
		if (++nesting == MAX_NESTING ||
		    (above->kind_length == span->kind_length &&
		     memcmp(above->name.data, span->name.data, span->kind_length) == 0))
			return NULL;
	}
	return parent;
}

static void make_room(struct request_set *set, int64_t time)
{
	while (set->open &&
	       (HASH_COUNT(set->open) >= MAX_OPEN_REQUESTS || set->held > REQUESTS_MAX_HELD)) {
		set->totals->evicted += set->open->common.span.is_chosen;
		end_request(set, set->open, NULL, time);
	}
}

void requests_open(struct request_set *set, struct span *span, const struct request_hit *hit)
{
	struct open_request *request = open_request_of(span), *same = find(set, &request->key);

	if (same) {
		set->totals->reused_ids += same->common.span.is_chosen && !same->was_skipped &&
					   same->common.span.start > same->common.known_from;
		end_request(set, same, NULL, hit->time);
	}
	if (span->has_entry)
		make_room(set, hit->time);
	span->parent = find_parent(span, hit->thread->scope);
	requests_hold(span->parent);
	request->process = process_of(set, &request->key);
	DL_APPEND(request->process->requests, request);
	HASH_ADD(hh, set->open, key, sizeof(request->key), request);
	requests_count_bytes(set, span);
	if (span->is_chosen && set->sink->opened)
		set->sink->opened(set->sink, span);
}

/* ---- Scopes ---- */

static void leave_scope(struct request_set *set, struct span_thread *thread,
			const struct record *exit, int64_t time)
{
	struct open_scope *scope = open_scope_of(thread->scope);
	struct span *span = scope->common.span;

	scope->common.end = MAX(time, scope->common.start);
	end_scope_time(scope, exit, time);
	if (span && span->is_chosen && set->sink->left)
		set->sink->left(set->sink, &scope->common);
	thread->scope = scope->common.outer;
	requests_release(set, span);
	free(scope);
}

void requests_cut_scopes(struct request_set *set, struct span_thread *thread, int64_t time)
{
	while (thread->scope)
		leave_scope(set, thread, NULL, time);
}

static size_t add_scope_time(struct request_set *set, struct request *request,
			     const struct request_hit *entry)
{
	if (request->scopes.count == MAX_SCOPES || set->held > REQUESTS_MAX_HELD) {
		request->known_until = MIN(request->known_until, entry->time);
		return SIZE_MAX;
	}
	vector_push(&request->scopes,
		    (struct scope_time){ *entry->hit->thread, entry->time, INT64_MAX });
	requests_count_bytes(set, &request->span);
	return request->scopes.count - 1;
}

void requests_enter_scope(struct request_set *set, const struct request_hit *entry)
{
	struct span_thread *thread = entry->thread;
	struct open_scope *scope = memory_zeroed(1, sizeof(*scope));
	struct open_request *request;

	if (thread->scope && open_scope_of(thread->scope)->nesting + 1 == MAX_SCOPE_DEPTH) {
		set->totals->overflows++;
		requests_cut_scopes(set, thread, entry->time);
	}
	scope->key = key_of(thread->key.source, entry);
	scope->nesting = thread->scope ? open_scope_of(thread->scope)->nesting + 1 : 0;
	request = find(set, &scope->key);
	scope->common = (struct scope){ thread->scope, thread, .start = entry->time,
					.depth = span_thread_depth(thread) };
	thread->scope = &scope->common;
	if (!request || request->was_skipped)
		return;
	scope->common.span = &request->common.span;
	scope->index = add_scope_time(set, &request->common, entry);
	request->holders++;
	if (request->common.span.is_chosen && set->sink->entered)
		set->sink->entered(set->sink, &scope->common);
}

void requests_leave_scope(struct request_set *set, const struct request_hit *exit)
{
	struct span_thread *thread = exit->thread;
	const struct request_key key = key_of(thread->key.source, exit);
	const struct open_scope *scope = open_scope_of(thread->scope);
	struct open_request *request;

	while (scope && memcmp(&scope->key, &key, sizeof(key)) != 0)
		scope = open_scope_of(scope->common.outer);
	if (scope) {
		while (thread->scope != &scope->common)
			leave_scope(set, thread, NULL, exit->time);
		leave_scope(set, thread, exit->hit, exit->time);
	} else if ((request = find(set, &key))) {
		request->common.known_from = MAX(request->common.known_from, exit->time);
	}
}

/* ---- The end of a trace ---- */

const struct request *requests_next(const struct request_set *set, const struct request *request)
{
	const struct open_request *next =
		request ? container_of(request, const struct open_request, common)->hh.next
			: set->open;

	return next ? &next->common : NULL;
}

/* A summary has a span's whole name, so the two are matched by id and start. */
static int compare_listed(const void *left, const void *right)
{
	const struct open_span *a = *(const struct open_span *const *)left,
			       *b = *(const struct open_span *const *)right;

	return compare_numbers(a->id, b->id) ?: compare_numbers(a->since, b->since);
}

void requests_finish(struct request_set *set, const struct trace_source *source, int64_t time)
{
	VECTOR(const struct open_span *) listed = { 0 };
	struct open_request *request, *next;
	bool *has_entry;

	vector_for_each(open, &source->facts->summary.open_spans) {
		if (open->is_keyed)
			vector_push(&listed, open);
	}
	vector_sort(&listed, compare_listed);
	has_entry = memory_zeroed(listed.count + 1, sizeof(*has_entry));
	HASH_ITER(hh, set->open, request, next) {
		struct span *span = &request->common.span;
		const struct open_span *own = &(struct open_span){ .since = record_wall_time(
									   &span->entry),
								   .id = span->id },
				       **found = listed.count
							 ? bsearch(&own, listed.items, listed.count,
								   vector_item_size(&listed),
								   compare_listed)
							 : NULL;

		if (request->key.source != source->index)
			continue;
		if (found)
			has_entry[found - listed.items] = request->common.is_listed = true;
		span->is_cut_by_end = !request->was_skipped;
		end_request(set, request, NULL, time);
	}
	for (size_t i = 0; set->sink->listed && i < listed.count; i++) {
		if (!has_entry[i])
			set->sink->listed(set->sink, source, listed.items[i]);
	}
	free(has_entry);
	vector_free(&listed);
}

void requests_free(struct request_set *set)
{
	hash_release_all(set->processes, free);
}
