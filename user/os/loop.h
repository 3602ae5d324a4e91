/* The event loop: calls a watch's function when its descriptor is ready. Single-threaded. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

struct loop;

struct watch {
	int fd;
	void (*ready)(void *context);
	void *context;
	bool may_nest; /* it is safe to call from loop_run_nested */
};

struct loop *loop_new(void);
void loop_free(struct loop *loop);

/* `events` are epoll's. The watch must stay in place until it is removed. */
int loop_add(struct loop *loop, struct watch *watch, uint32_t events);
/* Safe from any watch's function. Leaves the descriptor open. */
void loop_remove(struct loop *loop, struct watch *watch);
/* Handles what is ready, waiting until `deadline` (by clock_now) at the latest. */
void loop_run_once(struct loop *loop, uint64_t deadline);
/* From inside a long piece of work: handles those that are ready now and may nest. */
void loop_run_nested(struct loop *loop);
bool loop_is_nested(const struct loop *loop);

/*
 * Blocks the signals and has them make `watch` ready, in nested rounds too. loop_take_signal says
 * which came.
 */
int loop_add_signals(struct loop *loop, struct watch *watch, const sigset_t *signals);
/* The signal, or 0. `from_terminal` tells one that the kernel sent to the whole process group. */
int loop_take_signal(const struct watch *watch, bool *from_terminal);
