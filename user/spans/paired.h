/* What the files behind pairing.h share. */
#pragma once

#include "spans/pairing.h"

/* What pairing has learnt of one file. */
struct source_state {
	uint64_t damage;
	int64_t last_time;
	size_t known_tracepoints;
	VECTOR(const struct tracepoint *) labelled; /* entries that an earlier probe names */
	struct opened_name *opened;                 /* the spans that have an entry */
	struct begun_process *begun;                /* by pid */
	struct buffer key;
};

struct pairing {
	struct span_sink *sink;
	struct span_thread *threads;
	struct span_thread *recent;
	VECTOR(struct source_state *) sources;
	struct span *spare; /* linked by `outer` */
	size_t spare_count;
	size_t held;
	enum choice choice; /* of the record in hand */
	struct pairing_totals totals;
};

/* threads.c */
void threads_count_bytes(struct pairing *pairing, struct span *span);
struct span *threads_new_span(struct pairing *pairing, struct span_thread *thread);
void threads_push(struct pairing *pairing, struct span *span, const struct record *record,
		  int64_t start);
/* With no `exit`, it is unfinished. */
void threads_pop(struct pairing *pairing, struct span_thread *thread, const struct record *exit,
		 int64_t end);
/* Ends its generation if the record comes after a break. */
struct span_thread *threads_find(struct pairing *pairing, const struct tn_record *from);
void threads_begin_generation(struct source_state *state, struct span_thread *thread);
/* Ends the generations in one process of a file, or with no `pid` in all of them. */
void threads_break(struct pairing *pairing, struct source_state *state, uint32_t pid);

static inline struct span *nearest_shown(struct span *span)
{
	return span && !span->is_shown ? span->parent : span;
}

/* naming.c */
/* Takes in the tracepoints that the file has defined since the last call. */
void naming_catch_up(struct source_state *state, const struct catalog *catalog);
/* Whether the file has the entry of the one span that `exit` closes. */
bool naming_has_entry(struct source_state *state, const struct tracepoint *exit);
/* Keeps the record's first argument, if it names later spans. Returns the change in bytes held. */
size_t naming_note_label(const struct source_state *state, struct span_thread *thread,
			 const struct record *record);
/* From its entry, or else its exit. */
void naming_name_span(const struct source_state *state, struct span *span,
		      const struct record *record);
void naming_free(struct source_state *state);
