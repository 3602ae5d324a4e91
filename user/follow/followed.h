/* What the follower's files share. */
#pragma once

#include <sys/stat.h>

#include "follow/follower.h"
#include "kernel/attach.h"
#include "process/holder.h"
#include "process/loader.h"

/* How long a file is waited for, that the loader or a writer has not finished with. */
#define SETTLING_TIME SECOND
/* How long reading files may keep the loop from its other work. */
#define SCANNING_TIME HOLD_TIMEOUT

/* Its semaphores may be lower than they should be. */
struct doubted_object {
	struct mapped_object mapped;
	uint64_t since;
};

typedef VECTOR(struct mapping_notice) notice_vector;

struct followed_process {
	pid_t pid;
	char *command;
	mapping_vector mappings;
	uint64_t known_until; /* nothing unseen was mapped before this */
	uint64_t cpu_time;    /* at `known_until` */
	uint64_t next_full_scan;
	int64_t library_size; /* at the last full scan */
	struct loader loader; /* under `run` */
	uint64_t hooked_at;
	uint64_t seen_loading_at; /* its last hold before its loader was done */
	bool is_let_go;           /* ptrace is kept off it, but for the length of each hold */
	uint32_t steps;           /* system calls at which it has been held since its last load */
	bool is_starting; /* it is held at exec or still in its loader, and scanned when that is
			     done */
	uint32_t program; /* its program_number */
	uint64_t unexamined_since; /* its exec, until a scan has seen all that it starts with; then
				      0 */
	uint64_t deferred_since;   /* it has had a file that is not attached yet; or 0 */
	uint64_t moved_since;      /* it has had a site that is not mapped from its file; or 0 */
	uint64_t stalled_since;    /* looks at it have been given up; or 0 */
	bool has_unchecked_mappings;
	notice_vector notices;    /* that no scan has accounted for */
	uint64_t unnoticed_since; /* there has been no room for more of them; or 0 */
	VECTOR(struct doubted_object) doubted;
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
	VECTOR(uint64_t) attached_at;    /* by object */
	notice_vector early_notices;     /* of processes that have not joined yet */
	uint64_t missed_changes;
	uint64_t left_out_since; /* a process that should be followed may not be; or 0 */
	uint64_t next_enrolment; /* when to look for it again; or 0 */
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

enum look {
	LOOK_FIRST, /* tracing begins here, so nothing before it is a gap */
	LOOK_LATER, /* what is newly attached is a gap, unless its load is held */
};

int followed_scan(struct follower *follower, struct followed_process *process, enum look look,
		  struct error *error);
void followed_scan_and_warn(struct follower *follower, struct followed_process *process,
			    enum look look);
void follower_warn(const struct follower *follower, const struct error *error);

/* Adds the processes that are running already. */
int follower_find_processes(struct follower *follower, struct error *error);
/* Looks for them again, if a look at one was given up. */
void follower_retry_enrolment(struct follower *follower);
/* With --exe, moves on to a new file at that path. */
void follower_check_exe(struct follower *follower);
void followed_enter_program(struct follower *follower, struct followed_process *process,
			    const struct process_change *change);
/* Marks a gap if the program may have had libraries that were never attached. */
void followed_leave_program(struct follower *follower, struct followed_process *process,
			    uint64_t time);
void followed_mark_examined(struct follower *follower, struct followed_process *process);
struct followed_process *followed_add(struct follower *follower, pid_t pid, uint64_t time);

int holds_start(struct follower *follower, struct error *error);
/* For a process that has begun, or begun a program, without being held. */
void holds_hook_late(struct follower *follower, struct followed_process *process);
/* A thread has gone on, and may have loaded, fired and unloaded. */
void holds_take_missed(struct follower *follower, struct followed_process *process, uint64_t time);
void holds_stop(struct follower *follower);

static inline bool followed_has_hook(const struct followed_process *process)
{
	return process->loader.fd >= 0;
}

/* Warns and marks a gap, once, if the last scan has left out a site that is on. */
void moved_code_check(struct follower *follower, struct followed_process *process);
/* Extends that gap to the program's end. */
void moved_code_finish(struct follower *follower, struct followed_process *process);
void moved_code_explain_death(const struct follower *follower, pid_t pid, int status);

/* Taken before a look at a process, or with NULL at none in particular. */
struct look_start {
	uint64_t given_up;
	uint64_t known_until;
};

struct look_start stalls_begin(const struct followed_process *process);
/* Returns whether an errand has been given up since, and if so sets the process aside. */
bool stalls_check(const struct follower *follower, struct followed_process *process,
		  struct look_start start);
/* For a process that is set aside. */
void stalls_retry(struct follower *follower, struct followed_process *process);
/* Ends its gap, or with NULL that of any that were left out. */
void stalls_finish(struct follower *follower, struct followed_process *process);

/* Hands the kernel's notices to their processes. */
void notices_take(struct follower *follower);
void notices_adopt(struct follower *follower, struct followed_process *process);
/* Whether the process is held before any of the object's code runs. */
bool notices_show_hold(const struct follower *follower, const struct followed_process *process,
		       const struct object *object);
/* Whether it has mapped a file whose semaphores are then in doubt. */
bool notices_show_doubt(const struct follower *follower, const struct followed_process *process);
/*
 * Forgets those from `before` a scan, or with `is_final` from before the program's end. Returns
 * when it mapped a file whose hits may have been missed, or 0.
 */
uint64_t notices_settle(const struct follower *follower, struct followed_process *process,
			uint64_t before, bool is_final);

enum patience {
	PATIENCE_HELD, /* none of the file's code has run, and it cannot be unmapped */
	PATIENCE_SOME,
	PATIENCE_OVER,
};

/* A site whose semaphore's page is mapped twice, or NULL. */
const struct site *object_doubled_site(const struct object *object);
/* Whether the kernel may raise the wrong copy of a semaphore that we need. */
bool semaphores_are_in_doubt(const struct follower *follower, const struct object *object);
/* Whether it would raise the right ones now. */
bool semaphores_are_settled(pid_t thread, const struct mapped_object *mapped);
void semaphores_expect(struct followed_process *process, const struct mapped_object *mapped,
		       uint64_t since);
/* Raises those of process->doubted that can be, and reports those that never will. */
void semaphores_settle(const struct follower *follower, struct followed_process *process,
		       enum patience patience);
void semaphores_abandon(const struct follower *follower, struct followed_process *process);
