/*
 * What the recorder keeps for each traced thread: its chain in the history, its open spans, and
 * whether its next record must be marked as following a break. Spans are not paired across a break.
 */
#pragma once

#include "capture/capture.h"
#include "recorder/selection.h"
#include "spans/stack.h"
#include "store/store.h"
#include "trace/summary.h"

/* The `data` of a struct live_thread, from its first record on. */
struct thread_state {
	struct chain chain;
	struct span_stack spans;
	unsigned int pending_break; /* the destinations whose next record must be marked */
	unsigned int used_destinations;
};

struct thread_states;

struct thread_states *thread_states_new(const struct capture *capture, struct store *store,
					const struct selection *selection);
/* After the capture, which ends the threads that are left. */
void thread_states_free(struct thread_states *states);

/* Marks the hit if it follows a break, and updates the open spans. Returns the thread's chain. */
struct chain *thread_states_take_hit(struct thread_states *states, struct live_thread *thread,
				     struct record *hit, unsigned int destinations);
/* A thread that ends inside spans is remembered for a while, as its process may be crashing. */
void thread_states_end(struct thread_states *states, struct live_thread *thread);
/* Forgets such threads once they are too old to be part of a crash. */
void thread_states_expire(struct thread_states *states, uint64_t now);

/* Puts a break before the next record of one thread, or with 0 of every thread. */
void thread_states_break(const struct thread_states *states, uint32_t tid);
/* For a loss or a gap in the history. Forgets the open spans whose exits it may have taken. */
void thread_states_take_loss(const struct thread_states *states, const struct record *loss);
/* Forgets the open spans whose exits no longer go to the history. */
void thread_states_prune_spans(struct thread_states *states);
/*
 * Adds the open spans of the processes that `follower` covers, and of `dead_pid`. Of the requests,
 * it takes the oldest.
 */
void thread_states_add_open_spans(const struct thread_states *states,
				  const struct follower *follower, pid_t dead_pid,
				  size_t most_requests, struct summary *summary);
