/* What pairing hands to an analysis: spans as they open and close, and the records between them. */
#pragma once

#include "records/activity.h"
#include "spans/matcher.h"

#define SPAN_MAX_TAGS 128

/* What a filter says of a record. Spans are paired first and chosen after, so tags stay put. */
enum choice {
	CHOSEN,
	NOT_CHOSEN, /* but a tag, link or allocation of a chosen span stays with it */
	REMOVED,
	OUT_OF_RANGE, /* as if it were not in the trace, apart from any break that it marks */
};

enum span_cut {
	SPAN_WHOLE,
	SPAN_NO_START, /* its start is taken to be the start of its thread's stretch */
	SPAN_NO_END,   /* its end is the last time at which it could have been open */
};

/* A stretch is a thread's records from one break to the next. */
struct span_thread {
	struct thread_key key;
	struct thread identity; /* with its latest name */
	const struct trace_source *source;
	int64_t first_time;      /* of the stretch */
	uint32_t unknown_starts; /* spans in the stretch that had no entry */

	struct span *innermost; /* that is open, chosen or not */
	struct scope *scope;    /* the innermost that is open, or NULL */

	/* For the sink to use. The amounts go back to 0 with each stretch. */
	void *data;
	uint64_t amounts[2];
};

/* Times are ns since 1970. */
struct span {
	struct open_entry open; /* its `outer` is the span around it, chosen or not */
	struct span *parent;    /* the nearest chosen one that it is part of */
	bool is_chosen;
	bool is_keyed; /* so it is in a struct request, and on no thread's stack */
	uint64_t id;
	struct span_thread *thread;
	/* As shop.checkout, a task's own name, or postgresql.query: SELECT 1. */
	struct buffer name;
	size_t kind_length; /* of the part before any label */
	int64_t start;
	const struct site *site; /* of the entry, or else of the exit */
	bool has_entry;
	struct record entry;
	struct buffer entry_storage;
	struct thread_times entry_times;
	struct buffer tags; /* packed */
	uint32_t tag_count;
	size_t held; /* bytes */

	/* These are set as it closes. */
	int64_t end;
	const struct record *exit; /* or NULL */
	enum span_cut cut;
	bool has_failed;
	bool is_cut_by_end; /* of the trace, and not by a break or an outer exit */

	/* For the sink to use, and zero at first. */
	void *data;
	uint64_t amount;
	int64_t floor;
	uint64_t number; /* for a sink that numbers spans, and passes them on to others */
};

/* The time of one scope. Its `thread` has the times at its entry. */
struct scope_time {
	struct thread thread;
	int64_t start;
	int64_t end;
	struct thread_times exit_times; /* zeroed unless its exit was recorded with them */
	bool has_exit;
};

typedef VECTOR(struct scope_time) scope_time_vector;

/* A span that is keyed by id. */
struct request {
	struct span span;
	struct span_thread thread; /* its own copy of the one that made its entry */
	scope_time_vector scopes;  /* by their starts */
	/* Outside these times, it may have had scopes that are not among them. */
	int64_t known_from;
	int64_t known_until;
	bool is_listed; /* its trace's summary says that it was still open */
};

static inline const struct request *request_of(const struct span *keyed)
{
	return container_of(keyed, const struct request, span);
}

/* A time in which a thread works for a request. A thread's scopes nest, apart from its spans. */
struct scope {
	struct scope *outer;
	struct span_thread *thread;
	struct span *span; /* the request's; NULL if that was not open */
	int64_t start;
	int64_t end;    /* set as it is left */
	uint32_t depth; /* how many of the thread's open spans are outside it */
};

/*
 * A record that is no part of a span: an event, counter, allocation, link, stray exit, loss
 * or kernel record.
 */
struct mark {
	const struct record *record;
	const struct trace_source *source;
	struct span_thread *thread; /* NULL for a loss, and for a thread that has had no hit */
	struct span *span;          /* the innermost open one that is chosen, or NULL */
	int64_t time;
};

/* For a kernel record, which can be made later than what it tells of. */
static inline int64_t mark_activity_end(const struct mark *mark)
{
	return (int64_t)((uint64_t)mark->time - mark->record->activity->ago);
}

/*
 * Any may be NULL. Each chosen span is opened and later closed, inner ones first. So a request that
 * has ended is closed only once its scopes and its children have.
 */
struct span_sink {
	void (*opened)(struct span_sink *sink, struct span *span);
	void (*closed)(struct span_sink *sink, struct span *span);
	/* Gets records of every kind, and skips those that it has no use for. */
	void (*marked)(struct span_sink *sink, const struct mark *mark);
	/* The thread is about to be freed. Its spans have closed. */
	void (*forgotten)(struct span_sink *sink, struct span_thread *thread);
	/* These two are for the scopes of chosen requests. */
	void (*entered)(struct span_sink *sink, const struct scope *scope);
	void (*left)(struct span_sink *sink, const struct scope *scope);
	/* Any chosen span, at its exit or as it is cut. That is before it is closed. */
	void (*ended)(struct span_sink *sink, const struct span *span);
	/* At the end: a request that only a summary has, as its entry was overwritten. */
	void (*listed)(struct span_sink *sink, const struct trace_source *source,
		       const struct open_span *request);
};

struct pairing_totals {
	uint64_t whole;
	uint64_t cut;
	uint64_t gaps;
	uint64_t stray_exits;
	uint64_t tags_outside; /* any span */
	uint64_t tags_over_limit;
	uint64_t overflows;   /* times that open spans were cut for being too deep or too many */
	uint64_t evicted;     /* requests that were cut to make room */
	uint64_t reused_ids;  /* requests that were cut by an entry with the same id */
	uint64_t interleaved; /* exits that seem to be those of an outer span */
	const struct site *interleaved_entry; /* of the first of them */
	const char *interleaved_argument;
};

/* Returns false if the span has SPAN_MAX_TAGS already. */
bool span_add_tag(struct span *span, const struct record *tag);
/* The tags in order. `tags` starts as a cursor over span->tags. */
bool span_next_tag(struct cursor *tags, struct record *tag);
/* Sets its entry to a copy of the hit. */
void span_keep_entry(struct span *span, const struct record *hit);
/* Sets what is known as it ends, counts it, and tells the sink. With no `exit` it is unfinished. */
void span_end(struct span *span, const struct record *exit, int64_t end,
	      struct pairing_totals *totals, struct span_sink *sink);
size_t span_buffer_bytes(const struct span *span);
void span_free_buffers(struct span *span);

/* What the thread's next tag or span would be part of, chosen or not. NULL for nothing. */
struct span *span_thread_current(const struct span_thread *thread);

/* The span itself, or else the nearest chosen one that it is part of. It may be NULL. */
static inline struct span *span_chosen(struct span *span)
{
	return span && !span->is_chosen ? span->parent : span;
}

static inline struct span *span_outer(const struct span *span)
{
	return span->open.outer ? container_of(span->open.outer, struct span, open) : NULL;
}

static inline uint32_t span_thread_depth(const struct span_thread *thread)
{
	return thread->innermost ? thread->innermost->open.depth + 1 : 0;
}

/* NULL for a whole span. */
static inline const char *span_cut_name(enum span_cut cut)
{
	return cut == SPAN_WHOLE ? NULL : cut == SPAN_NO_START ? "unknown start" : "unfinished";
}

static inline uint64_t span_duration(const struct span *span)
{
	return (uint64_t)span->end - (uint64_t)span->start;
}

/* Whether it is a hit of a site of that type. */
static inline bool mark_has_type(const struct mark *mark, enum tracepoint_type type)
{
	return mark->record->kind == RECORD_HIT && mark->record->site->type == type;
}
