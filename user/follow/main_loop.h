/*
 * The main loop of a recorder or a live query. It waits for descriptors and signals, has the
 * follower poll its processes, and keeps its client running while a helper call blocks.
 */
#pragma once

#include "follow/follower.h"
#include "os/loop.h"

struct main_loop_client {
	/* When `work` must next be called, by clock_now. It is called at each tick in any case. */
	uint64_t (*next_due)(void *context, uint64_t now);
	/* Called after every wait. */
	void (*work)(void *context, uint64_t now);
	/* Called every FOLLOWER_TICK, after `work` and the follower's own tick. */
	void (*tick)(void *context, uint64_t now);
	/*
	 * Called repeatedly from inside a slow helper call, such as the making of a link. It must
	 * not scan processes or change links.
	 */
	void (*work_while_blocked)(void *context, uint64_t now);
	/* True ends main_loop_run, and cancels a slow helper call. */
	bool (*is_done)(void *context);
	void *context;
	/* How long such a call may last before watches with `may_nest` are served during it. */
	uint64_t nesting_delay;
};

/* Zero it, and set the first two. `from_terminal` is as for loop_take_signal. */
struct main_loop {
	void (*signalled)(void *context, int number, bool from_terminal);
	void *signal_context;
	struct loop *loop;
	struct watch signal_watch;
	sigset_t signals;
	struct main_loop_client client;
	uint64_t blocked_since; /* the first slow helper call since the last wait; or 0 */
};

/* Makes `loop`, and has `signals` delivered through it. SIGPIPE is ignored from here on. */
int main_loop_open(struct main_loop *main_loop, const sigset_t *signals, struct error *error);
/* Set the client before the first link is made, and set NULL before it is freed. */
void main_loop_set_client(struct main_loop *main_loop, const struct main_loop_client *client);
/* Returns when the client or the follower is done. `follower` may be NULL. */
void main_loop_run(struct main_loop *main_loop, struct follower *follower);
/* Discards the signals that are pending, and gives later ones their usual effect. */
void main_loop_release_signals(struct main_loop *main_loop);
/* Also after main_loop_open has failed. */
void main_loop_close(struct main_loop *main_loop);
