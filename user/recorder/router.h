/*
 * Drains the capture, and sends each record to the history and to the sinks of its destinations.
 * Every other consumer of live records is a sink: the output files, printing and each `tail`.
 */
#pragma once

#include "lane/lanes.h"
#include "recorder/thread_states.h"

struct router_deps {
	struct capture *capture;
	struct lanes *lanes;
	const struct store *store;
	const struct selection *selection;
	struct thread_states *threads;
	pid_t only_pid; /* the one process that is traced, or 0 if there may be several */
};

struct router;

struct router *router_new(const struct router_deps *deps);
/* Free the capture first: that ends the remaining threads, which it reports to the router. */
void router_free(struct router *router);

/*
 * The sink gets the hits that are made from now on for any of `destinations`, and their losses and
 * gaps, and for TO_KERNEL the kernel records. A hit that matches only TO_MINIMAL comes without its
 * arguments. Sinks are called during a drain, in the order that they were added, and must not call
 * the router.
 */
void router_add_sink(struct router *router, struct sink *sink, unsigned int destinations);
void router_remove_sink(struct router *router, const struct sink *sink);
/* How many sinks take any of `destinations`. */
size_t router_sink_count(const struct router *router, unsigned int destinations);
void router_flush_sinks(const struct router *router);

/* Call it when the selection has changed, before the next drain. */
void router_note_selection(struct router *router);

/* For the capture's `record`, `thread_ended` and `wants_drain` events. */
void router_take(struct router *router, struct record *record, struct live_thread *thread,
		 unsigned int destinations);
void router_end_thread(const struct router *router, struct live_thread *thread);
void router_request_poll(struct router *router);

/* Routes the records that are ready, and never waits. */
void router_poll(struct router *router);
/*
 * Whether a ring is filling up or is due to be polled, or the last poll stopped at a record that
 * was half written.
 */
bool router_needs_poll(const struct router *router);
/*
 * Routes every hit made before now, and flushes the sinks. It gives up if a thread leaves a record
 * half written for long. Neither this nor the next two may be called from a capture's event.
 */
void router_drain(struct router *router);
/* Puts a break after the hits that one thread, or with 0 every thread, has made so far. */
void router_break_spans(struct router *router, uint32_t tid);
/* Tells every destination in use that hits of `pid`, or with 0 of any, may have been missed. */
void router_mark_gap(struct router *router, pid_t pid, uint64_t since, const char *cause);

/* The hits that were lost before they reached the router. */
uint64_t router_lost(const struct router *router);
uint64_t router_gaps(const struct router *router);
