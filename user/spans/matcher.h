/*
 * The rules for which exit closes which entry. Pairing, the printer's indentation and a snap's open
 * spans all get them from here. bpf/triggers.h and query/ir/span_stack.c repeat them for the
 * kernel, and all must pass tests/span_cases.txt.
 *
 * 1. Only records with the same key are matched. The open spans of a key nest. A hit that has its
 *    span's id is left to requests.h.
 * 2. A break cuts all of them, since any may have ended unseen.
 * 3. A function's entry or exit cuts the calls that its stack pointer shows to be over, and all
 *    inside them.
 * 4. An entry opens a span, with the first of its names.
 * 5. For each of an exit's names, take the innermost open span of that name in its component. The
 *    exit closes the outermost of those and all inside it. The ones that it names are paired with
 *    it, and the others are cut. With none of its names open, it closes nothing.
 * 6. Entries and exits with no name match each other within a component. A function's exit matches
 *    only an entry with the same stack pointer, where both have one.
 */
#pragma once

#include "trace/source.h"

/* An entry that would go deeper than this cuts all the open spans, as their exits seem missing. */
#define SPAN_MAX_DEPTH 4096

/* Traces that are merged may use the same numbers for different threads. */
struct thread_key {
	uint32_t source;
	uint32_t pid;
	uint32_t tid;
};

/* What an entry and its exit have in common. It has no padding, and is compared as bytes. */
struct span_key {
	struct thread_key thread;
};

static inline struct span_key span_key_of(uint32_t source, const struct thread *thread)
{
	return (struct span_key){ { source, thread->pid, thread->tid } };
}

_Static_assert(sizeof(struct span_key) == 3 * sizeof(uint32_t),
	       "a new field must be compared below");

/* Field by field, as wider reads of a key that was just made would wait for its stores. */
static inline bool span_keys_are_equal(const struct span_key *a, const struct span_key *b)
{
	return a->thread.tid == b->thread.tid && a->thread.pid == b->thread.pid &&
	       a->thread.source == b->thread.source;
}

/* What the rules need to know of an open span. The caller keeps it, beside its own data. */
struct open_entry {
	struct open_entry *outer;
	const struct tracepoint *tracepoint;
	uint64_t stack_pointer; /* or 0 */
	uint32_t depth;         /* 0 for the outermost */
};

static inline struct open_entry open_entry_of(const struct record *hit, struct open_entry *outer)
{
	return (struct open_entry){ outer, hit->site->tracepoint, record_stack_pointer(hit),
				    outer ? outer->depth + 1 : 0 };
}

/* What one hit does to the open spans of its key, in this order. Counts are from the innermost. */
struct span_match {
	uint16_t cut;
	uint16_t closed; /* span_is_named_by says which of them are paired with the exit */
	bool opens;
	bool is_too_deep;                     /* which is why they were cut */
} __attribute__((aligned(sizeof(uint64_t)))); /* so that it is built and returned in one register */

/* `innermost` is NULL if no span is open. */
struct span_match span_match(const struct open_entry *innermost, const struct record *hit);
bool span_is_named_by(const struct open_entry *entry, const struct record *exit);

/* A full ring is no break in itself, because it marks the next hit of each thread that lost one. */
static inline bool loss_breaks_spans(const struct loss *loss)
{
	return strcmp(loss->cause, LOSS_RING_FULL) != 0;
}

/*
 * Whether there is a break at this record for every key of a process, as for a loss or damage.
 * `pid` is set to 0 if that is every process of the source. RECORD_AFTER_BREAK marks one for a
 * single key.
 */
static inline bool record_breaks_process(const struct trace_source *source,
					 const struct record *record, uint32_t *pid)
{
	if (source->follows_damage)
		*pid = 0;
	else if (record->kind == RECORD_LOSS && loss_breaks_spans(&record->loss))
		*pid = record->loss.pid;
	else
		return false;
	return true;
}
