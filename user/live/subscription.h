/* Reads a recorder's feed (control/feed.h), and pairs its records into spans for a sink. */
#pragma once

#include "spans/pairing.h"
#include "trace/reader.h"

struct subscription {
	int socket;
	struct trace_reader *reader;
	struct trace_source source;
	struct pairing *pairing;
	struct summary summary; /* the latest */
	uint64_t unseen;        /* hits that were lost on the way here */
	uint64_t gaps;
	bool has_ended;
};

/* Takes over the socket. The subscription must stay in place. */
int subscription_open(struct subscription *subscription, int socket, struct span_sink *sink,
		      struct error *error);
/* Takes one chunk. Call it when the socket is readable. */
void subscription_read(struct subscription *subscription);
/*
 * Takes every hit so far, and a new summary. Returns false if the recorder is too slow to answer.
 */
bool subscription_catch_up(struct subscription *subscription, bool wants_open_spans);
/* After `has_ended`: fails unless the recorder had sent everything. */
int subscription_check_end(const struct subscription *subscription, struct error *error);
/* Cuts the spans that are open, which the sink is told of. The source lasts until it is closed. */
void subscription_finish(struct subscription *subscription);
void subscription_close(struct subscription *subscription);
