/* What `set`, `suspend` and `resume` do to a running recorder. It keeps no state of its own. */
#pragma once

#include "options/options.h"
#include "recorder/code_watch.h"
#include "recorder/probes.h"

struct changes {
	const struct catalog *catalog;
	struct follower *follower;
	struct capture *capture;
	struct selection *selection;
	struct router *router;
	struct probes *probes;
	struct code_watch *code;
	struct lanes *lanes;
	bool allows_unsafe;
};

struct set_request {
	const char *text;
	enum option_origin origin;
	pid_t pid; /* these two are the caller's, for FROM_APPLICATION */
	pid_t tid;
	struct buffer shown; /* what `what` and `help` print; the caller frees these two */
	struct buffer warnings;
	bool is_usage_error; /* the failure is in the options' text */
};

/* Applies all of it or none. What is selected is attached on return. */
int changes_set(const struct changes *changes, struct set_request *request, struct error *error);
/* Calls `done`, maybe at once, when what is no longer selected has been detached. */
void changes_when_settled(const struct changes *changes, void (*done)(void *context),
			  void *context);
void changes_suspend(const struct changes *changes, bool suspended);
int changes_suspend_thread(const struct changes *changes, pid_t tid, bool suspended,
			   struct error *error);
