/*
 * Follows processes without BPF. Their ends are seen through pidfds. Under `run`, a process with a
 * lane announces each load and fork, and waits (include/tracenote/lane_wire.h).
 */
#pragma once

#include "follow/process_table.h"

/* Set the members up to `context`, and zero the rest. */
struct polling {
	const struct follower_options *options;
	struct process_table *processes;
	void (*ended)(void *context, struct followed_process *process, int status);
	void *context;
	struct watch exits; /* an epoll of the pidfds */
	struct watch announcements;
	uint64_t ready_at; /* when to send `ready` if nothing is announced; 0 once it is sent */
};

/* With a command, it lets that exec. */
int polling_start(struct polling *polling, struct error *error);
/* Call it regularly, and after processes have been added. */
void polling_tick(struct polling *polling);
void polling_stop(struct polling *polling);
