/*
 * Keeps what the kernel records say of each thread, in one pass over a trace. Which spans matter is
 * known only at the end, so a record that blames a thread is given that thread's span as it comes.
 */
#pragma once

#include "records/activity.h"
#include "spans/time_split.h"
#include "util/hash.h"
#include "why/pool.h"

/* Times are those of the spans. The pointers in these structures are into the evidence's pool. */
struct window {
	int64_t start;
	int64_t end;
};

struct call_stack {
	size_t depth;
	const struct frame *frames[];
};

/* The pool's copy of the record's stack, or NULL if it has none. */
const struct call_stack *call_stack_keep(struct pool *pool, const struct record *record,
					 struct buffer *scratch);

struct span_label {
	const char *name; /* NULL for no span */
	const char *text;
};

/* A thread that held, woke or ran, and what it was working on meanwhile. */
struct culprit {
	struct thread thread;
	struct span_label span;
	struct span_label previous; /* its last span, if it was in none for most of the wait */
};

/* What a thread was doing, and where. */
struct situation {
	const char *call;
	const char *detail;
	const struct call_stack *stack; /* or NULL */
	const char *no_stack;
	uint64_t address;
	uint16_t has_address;
	uint16_t is_mutex; /* the futex had a holder */
	enum cause cause;
};

static inline bool situation_is_futex(const struct situation *situation)
{
	return situation->cause == CAUSE_LOCK && situation->has_address;
}

#define WHOLE_EPISODE 10000

/* A wait, several short ones, a sample, or a state up to the moment that it was seen. */
struct episode {
	struct window window;
	uint64_t duration; /* for a sample, its period */
	const struct situation *situation;
	/* These two may be NULL. Of a mutex, they are its last holder and its first. */
	const struct culprit *by;
	const struct culprit *holder;
	uint32_t count;
	uint8_t kind;          /* enum record_kind */
	bool by_is_inferred;   /* it woke nobody, but was the last to be woken to take the mutex */
	uint16_t others_share; /* the part in which `by` did not have the CPU, in WHOLE_EPISODE */
};

/* A span that has closed, in case it turns out to have kept another thread waiting. */
struct closed_span {
	struct window window;
	struct buffer name;
	size_t kind_length;
	struct record entry;
	struct buffer entry_storage;
};

struct thread_evidence {
	struct thread_key key;
	struct thread identity;
	struct span_thread *paired; /* while the pairing has it */
	VECTOR(struct episode) episodes;
	uint64_t longest_window;
	/* Its latest RECORD_STATE, if `state_source` is set. */
	const struct trace_source *state_source;
	struct episode state;
	struct times_reading state_times;
	/* Recent spans that no later one outlasted, oldest first. */
	VECTOR(struct closed_span) closed;
	size_t closed_count; /* the rest are kept only for their buffers */
	struct closed_span last_outermost;
	const struct thread_evidence *reached_from; /* for the search for deadlocks */
	UT_hash_handle hh;
};

struct crash {
	struct thread thread;
	const struct trace_source *source;
	int64_t time;
	const struct situation *situation; /* its `call` is the signal */
};

#define HANDOVER_COUNT 64

/* The last time that a thread was woken to take a mutex. */
struct handover {
	uint32_t source;
	uint64_t address;
	int64_t time;
	struct thread taker;
};

/* Zeroed, it is empty. */
struct evidence {
	struct thread_evidence *threads;
	VECTOR(struct crash) crashes;
	struct handover handovers[HANDOVER_COUNT]; /* by a hash of the address */
	struct pool pool;
	struct buffer scratch;
	size_t episode_count;
	uint64_t left_out; /* records, for lack of room */
	bool has_samples;
	bool has_times;
	/* Set for a recorder's feed. Episodes are then kept in order, with no evidence_finish. */
	bool is_live;
	int64_t complete_from; /* it has forgotten what came before */
};

/* These six take what a span_sink gets. They use each span_thread's `data`. */
void evidence_open_span(struct evidence *evidence, struct span *span);
void evidence_close_span(const struct span *span);
void evidence_enter_scope(struct evidence *evidence, const struct scope *scope);
void evidence_leave_scope(struct span_sink *unused, const struct scope *scope);
void evidence_take(struct evidence *evidence, const struct mark *mark);
void evidence_forget_thread(struct span_sink *unused, struct span_thread *thread);

/* Whether it is time to call evidence_thin. */
bool evidence_is_full(const struct evidence *evidence);
/* Keeps the latest episodes, and those that overlap one of the windows, which it sorts. */
void evidence_thin(struct evidence *evidence, struct window *windows, size_t count);
/* After the last record: puts each thread's episodes in the order of their ends. */
void evidence_finish(struct evidence *evidence);
/* For a feed: forgets everything once it has grown large. `time` is the present. */
void evidence_limit(struct evidence *evidence, int64_t time);
void evidence_free(struct evidence *evidence);

/* NULL if nothing is known of it. */
struct thread_evidence *evidence_find(const struct evidence *evidence, uint32_t source,
				      const struct thread *thread);
/* The episodes that may overlap the window, and a few others. `*end` is one past the last. */
const struct episode *episodes_near(const struct thread_evidence *thread, struct window window,
				    const struct episode **end);
/* The text of a span's entry, or else the label in its name. It is not escaped. */
void span_add_text(const struct buffer *name, size_t kind_length, const struct record *entry,
		   struct buffer *out);

static inline uint64_t window_length(struct window window)
{
	return window.end > window.start ? (uint64_t)window.end - (uint64_t)window.start : 0;
}

static inline struct window window_overlap(struct window a, struct window b)
{
	return (struct window){ a.start > b.start ? a.start : b.start,
				a.end < b.end ? a.end : b.end };
}
