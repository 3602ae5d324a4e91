/*
 * Turns records into spans. It pairs entries with exits on each thread, binds tags, and never pairs
 * across a suspension, a loss, a change of selection or damage. Its memory does not grow with the
 * trace.
 */
#pragma once

#include "trace/merge.h"

#define PAIRING_MAX_DEPTH 4096
#define PAIRING_MAX_THREADS 65536
#define PAIRING_MAX_TAGS 128
#define PAIRING_MAX_HELD (48 << 20) /* bytes, in all the open spans */

enum span_cut {
	SPAN_WHOLE,
	SPAN_NO_START, /* it is given the start of what there is of its thread */
	SPAN_NO_END,   /* it is given the last time at which it could have been open */
};

struct thread_key {
	uint32_t source;
	uint32_t pid;
	uint32_t tid;
};

struct span_thread {
	struct thread_key key;
	struct thread identity; /* with its latest name */
	const struct merge_source *source;
	/* The sink's. The amounts go back to 0 with each generation. */
	void *data;
	uint64_t amounts[2];

	struct span *innermost;
	struct span *outside; /* holds the tags that came while no span was open */
	/* Set from `first_time` to the next break, which is one generation. */
	struct begun_process *process;
	struct span_thread *prev, *next; /* in that process */
	int64_t first_time;
	int64_t last_time;
	uint32_t unknown_starts;
	VECTOR(struct buffer) labels; /* the latest from each probe that names later spans */
	UT_hash_handle hh;
};

/* Times are ns since 1970. */
struct span {
	struct span *parent; /* the nearest that is shown */
	struct span *outer;  /* the nearest, shown or not */
	bool is_shown;
	struct span_thread *thread;
	uint32_t depth;
	/* As shop.checkout, a task's own name, or postgresql.query: SELECT 1. */
	struct buffer name;
	size_t kind_length; /* of the part before any label */
	int64_t start;
	const struct site *site; /* of the entry, or else of the exit */
	struct record entry;     /* with no site, if the start is not known */
	struct buffer payload;
	struct buffer tags; /* packed */
	uint32_t tag_count;
	size_t held; /* bytes */

	/* These are set as it closes. */
	int64_t end;
	const struct record *exit; /* or NULL */
	enum span_cut cut;
	bool has_failed;

	/* The sink's, zero at first. */
	void *data;
	uint64_t amount;
	int64_t floor;
};

/* An event, counter, allocation, link or loss; or an exit that closed nothing. */
struct mark {
	const struct record *record;
	const struct merge_source *source;
	struct span_thread *thread; /* NULL for a loss */
	struct span *span;          /* the innermost open one that is shown, or NULL */
	int64_t time;
};

/* Any may be NULL. Each span is opened and later closed, inner ones first. */
struct span_sink {
	void (*opened)(struct span_sink *sink, struct span *span);
	void (*closed)(struct span_sink *sink, struct span *span);
	void (*marked)(struct span_sink *sink, const struct mark *mark);
	/* Comes after its spans have closed. */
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

/* Spans are paired first and chosen after, so that none gets another's tags. */
enum choice {
	CHOSEN,
	NOT_CHOSEN, /* but a tag, link or allocation of a chosen span stays with it */
	REMOVED,
	OUT_OF_RANGE, /* as if it were not in the trace */
};

struct pairing;

struct pairing *pairing_new(struct span_sink *sink);
void pairing_take(struct pairing *pairing, const struct tn_record *record, enum choice choice);
/* Cuts what is still open, at `latest` if the trace goes on past that, and frees the pairing. */
struct pairing_totals pairing_finish(struct pairing *pairing, uint64_t latest);

/* The tags in order. `tags` starts as a cursor over span->tags. */
bool span_next_tag(struct cursor *tags, struct record *tag);

/* NULL for a whole span. */
static inline const char *span_cut_name(enum span_cut cut)
{
	return cut == SPAN_WHOLE ? NULL : cut == SPAN_NO_START ? "unknown start" : "unfinished";
}

static inline uint64_t span_duration(const struct span *span)
{
	return (uint64_t)span->end - (uint64_t)span->start;
}
