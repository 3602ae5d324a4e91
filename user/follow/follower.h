/*
 * Follows the traced processes, and turns what they do into events (follow/events.h): they start,
 * map files with probes, and end. The recorder and queries both attach from these events.
 */
#pragma once

#include "follow/events.h"
#include "follow/lifecycle.h"

struct follower;

/* Loads its BPF programs, and sends no event yet. */
int follower_new(const struct follower_options *options, struct follower **follower,
		 struct error *error);
/* Reports what is running and mapped now, or lets the command exec. */
int follower_start(struct follower *follower, struct error *error);
/* Sends no more events, and ends the use of ptrace on a command. */
void follower_stop(struct follower *follower);
void follower_free(struct follower *follower);

void follower_tick(struct follower *follower);
/* Without BPF: looks for new descendants at the next tick, and not only each second. */
void follower_expect_children(struct follower *follower);
/* Scans a process's mappings at once, for one that is waiting for the tracer's answer. */
void follower_rescan(struct follower *follower, pid_t pid);

struct file_set *follower_files(struct follower *follower);
/* Reads a file that no process need have mapped yet, as the object that events will name. */
int follower_load_file(struct follower *follower, int fd, const char *path,
		       const struct object **object, struct error *error);

/*
 * The pid that probes are limited to, or 0 for every process. It becomes 0 if the process's first
 * thread ends, and `mapped` is then sent again for every object.
 */
pid_t follower_pid_filter(const struct follower *follower);
const struct lifecycle *follower_lifecycle(const struct follower *follower);
void follower_each_process(const struct follower *follower,
			   void (*visit)(void *context, pid_t pid, const char *command),
			   void *context);
bool follower_covers(const struct follower *follower, pid_t pid);
/* Whether every process has ended and no other can join. */
bool follower_is_done(const struct follower *follower);
/* A child that maps one of the catalog's objects but is not followed, or 0. */
pid_t follower_find_unfollowed_child(const struct follower *follower);
