/*
 * The record source for waits and samples (bpf/waits.h and bpf/watching.h). Its programs are loaded
 * when either is first asked for, and attached only while one is on.
 */
#pragma once

#include "capture/capture.h"

struct watcher;

/* `wants_drain` is called from the loop, or from watcher_work. */
struct watcher *watcher_new(struct loop *loop, struct capture *capture,
			    void (*wants_drain)(void *context), void *context);
void watcher_free(struct watcher *watcher);

/* It may be repeated. */
int watcher_load(struct watcher *watcher, struct error *error);
/*
 * Once loaded: the shortest wait with a record of its own, and the samples a second. 0 turns either
 * off.
 */
int watcher_set(struct watcher *watcher, uint64_t threshold, uint32_t rate, struct error *error);
/* Turns both off, but leaves the times that hits still in the rings have. */
void watcher_stop(struct watcher *watcher);
void watcher_work(struct watcher *watcher, uint64_t now);
/* How many threads have gone without, as there were too many. */
uint64_t watcher_missed_threads(const struct watcher *watcher);
