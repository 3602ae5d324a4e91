/* What the follower's files share. */
#pragma once

#include <sys/stat.h>

#include "capture/attach.h"
#include "capture/follower.h"
#include "target/holder.h"
#include "target/loader.h"

struct followed_process {
	pid_t pid;
	char *command;
	mapping_vector mappings;
	uint64_t known_until; /* nothing unseen was mapped before this */
	uint64_t cpu_time;    /* at `known_until` */
	uint64_t next_full_scan;
	int64_t library_size; /* at the last full scan */
	struct loader loader; /* under `run` */
	bool is_starting;     /* it is held at exec or still in its loader, and scanned when that is
				 done */
	uint32_t program;     /* its program_number */
	uint64_t unexamined_since; /* its exec, until a scan has seen all that it starts with; then
				      0 */
	UT_hash_handle hh;
};

struct follower {
	struct follower_options options;
	struct lifecycle lifecycle;
	struct watch changes;
	struct file_set files;
	struct followed_process *processes;
	pid_t pid_filter;
	int exe;
	struct stat watched_exe;
	struct stat exe_at_last_tick;
	uint32_t examined_programs[256]; /* by program_number; their libraries are all attached */
	bool has_lost_mappings;          /* since unused objects were last looked for */
	uint64_t missed_changes;
	bool is_running;
	bool has_been_ready;
	struct holder holder;
	struct watch holds;
	uint64_t last_hold_gap;   /* one gap covers all the holds that had run out by then */
	struct attach_set *hooks; /* on the loader of each process, by pid */
};

#define emit(follower, event, ...) \
	(follower)->options.events.event((follower)->options.events.context, __VA_ARGS__)

struct followed_process *followed_find(const struct follower *follower, pid_t pid);
void follower_take_changes(void *follower);
/* Unless the process is held until `held_until`, what is newly attached is marked as a gap. */
int followed_scan(struct follower *follower, struct followed_process *process, uint64_t held_until,
		  struct error *error);
void followed_scan_and_warn(struct follower *follower, struct followed_process *process,
			    uint64_t held_until);
void follower_warn(const struct follower *follower, const struct error *error);

/* Adds the processes that are running already. */
int follower_find_processes(struct follower *follower, struct error *error);
/* With --exe, moves on to a new file at that path. */
void follower_check_exe(struct follower *follower);
void followed_enter_program(struct follower *follower, struct followed_process *process,
			    const struct process_change *change);
/* Marks a gap if the program may have had libraries that were never attached. */
void followed_leave_program(struct follower *follower, struct followed_process *process);
void followed_mark_examined(struct follower *follower, struct followed_process *process);
struct followed_process *followed_add(struct follower *follower, pid_t pid, uint64_t time);

int holds_start(struct follower *follower, struct error *error);
void holds_take_spinning(struct follower *follower, struct followed_process *process,
			 const struct process_change *change);
void holds_stop(struct follower *follower);
