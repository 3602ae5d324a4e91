/*
 * For `run`: scans the command at each ptrace stop, so that every file is attached before its code
 * runs and no hit is missed. process/ptracer.h makes the stops.
 */
#pragma once

#include "follow/process_table.h"

struct ptrace_stops {
	const struct follower_options *options;
	struct lifecycle *lifecycle;
	struct process_table *processes;
	struct ptracer ptracer;
	struct watch watch;
	struct attach_set *hooks; /* of all the processes */
	uint64_t last_gap;        /* one gap covers all the stops that had timed out by then */
	bool has_sent_ready;
};

void ptrace_stops_init(struct ptrace_stops *stops, const struct follower_options *options,
		       struct lifecycle *lifecycle, struct process_table *processes);
/*
 * Starts the ptracer, and lets the command exec. The loop calls `on_stop` if ptracer_next has one.
 */
int ptrace_stops_start(struct ptrace_stops *stops, void (*on_stop)(void *context), void *context,
		       struct error *error);
/* Ends the ptracer, if there is one. Every process goes on. */
void ptrace_stops_end(struct ptrace_stops *stops);
void ptrace_stops_free(struct ptrace_stops *stops);

/* Scans the stopped thread's process if need be, and resumes the thread. */
void ptrace_stops_handle(struct ptrace_stops *stops, struct ptrace_stop *stop);
/* A thread passed the hook at `time` without stopping, and may have loaded and run a file. */
void ptrace_stops_handle_missed(struct ptrace_stops *stops, struct followed_process *process,
				uint64_t time);
/* Hooks a process that was forked, or has executed, with ptrace not attached. */
void ptrace_stops_hook_unheld(struct ptrace_stops *stops, struct tracee *tracee, bool is_forked);
void ptrace_stops_unhook(struct ptrace_stops *stops, pid_t pid);
