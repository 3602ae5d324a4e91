/* What pairing hands to an analysis: spans as they open and close, and the records between them. */
#pragma once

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

	/* For the sink to use. The amounts go back to 0 with each stretch. */
	void *data;
	uint64_t amounts[2];
};

/* Times are ns since 1970. */
struct span {
	struct open_entry open; /* its `outer` is the span around it, chosen or not */
	struct span *parent;    /* the nearest chosen one around it */
	bool is_chosen;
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
};

/* A record that is no part of a span: an event, counter, allocation, link, stray exit, loss
 * or kernel record. */
struct mark {
	const struct record *record;
	const struct trace_source *source;
	struct span_thread *thread; /* NULL for a loss, and for a thread that has had no hit */
	struct span *span;          /* the innermost open one that is chosen, or NULL */
	int64_t time;
};

/* Any may be NULL. Each chosen span is opened and later closed, inner ones first. */
struct span_sink {
	void (*opened)(struct span_sink *sink, struct span *span);
	void (*closed)(struct span_sink *sink, struct span *span);
	/* Gets records of every kind, and skips those that it has no use for. */
	void (*marked)(struct span_sink *sink, const struct mark *mark);
	/* The thread is about to be freed. Its spans have closed. */
	void (*forgotten)(struct span_sink *sink, struct span_thread *thread);
};

struct pairing_totals {
	uint64_t whole;
	uint64_t cut;
	uint64_t gaps;
	uint64_t stray_exits;
	uint64_t tags_outside; /* any span */
	uint64_t tags_over_limit;
	uint64_t overflows; /* times that open spans were cut for being too deep or too many */
};

/* Returns false if the span has SPAN_MAX_TAGS already. */
bool span_add_tag(struct span *span, const struct record *tag);
/* The tags in order. `tags` starts as a cursor over span->tags. */
bool span_next_tag(struct cursor *tags, struct record *tag);
void span_free_buffers(struct span *span);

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
