/*
 * Serves libtracenote's requests: tn_set, tn_snap and tn_register. A request is a message on a
 * socketpair, whose descriptor the program passes to a probe. None of it is trusted.
 */
#pragma once

#include "recorder/changes.h"

struct app_deps {
	struct follower *follower;
	struct console *console;
	const struct changes *changes;
	struct snaps *snaps;
	pid_t pid;               /* the process that the user named, or 0 */
	const bool *is_stopping; /* while it is true, requests are refused */
};

struct app;

struct app *app_new(const struct app_deps *deps);
void app_free(struct app *app);

/* For the capture's `requested` event. Serving may drain, so it cannot be done from there. */
void app_queue_request(struct app *app, const struct request_message *request);
bool app_has_requests(const struct app *app);
/* Serves the queue for one tick at most, so that a flood of requests cannot hold up the loop. */
void app_serve_requests(struct app *app);
