/*
 * Follows the traced processes, and turns what they do into a stream of events: they start, map
 * files with probes, and end. The recorder and queries both attach from these events.
 */
#pragma once

#include "follow/lifecycle.h"
#include "os/clock.h"
#include "os/loop.h"
#include "process/command.h"
#include "process/files.h"

/* How often follower_tick must be called for a new file to be noticed in time. */
#define FOLLOWER_TICK (50 * MILLISECOND)

/* Give one of the first three. With none, every program is loaded, to see whether it can be. */
struct follower_scope {
	pid_t pid;
	const char *exe;
	const struct command *command;
	bool follows; /* the descendants too */
};

struct follower_events {
	/* A process has joined, or has begun to run another program. */
	void (*started)(void *context, pid_t pid, const char *command);
	/*
	 * Attach to these objects, with follower_pid_filter. They may have been seen before.
	 * Returns whether that turned anything on. `pid` is 0 if the files are in no process in
	 * particular.
	 */
	bool (*mapped)(void *context, pid_t pid, const mapped_vector *objects);
	/*
	 * Detach from this object for good: its file is being overwritten, or nobody uses it. Keep
	 * `guard` up until the links are closed (process/guard.h).
	 */
	void (*retired)(void *context, const struct object *object, int guard);
	bool (*is_on)(void *context, const struct site *site);
	/* Hits since then may have been missed. */
	void (*gap)(void *context, pid_t pid, uint64_t since, const char *cause);
	/*
	 * The command has its first program and libraries mapped, and is held before any of its
	 * code. `failure` is set if one of them cannot be used. Return false to leave it held.
	 */
	bool (*ready)(void *context, const struct error *failure);
	/* `status` is as wait gives it, or 0 if that is unknown. */
	void (*ended)(void *context, pid_t pid, int status);
	void (*warn)(void *context, const char *text);
	void *context;
	/* May be NULL. As in struct file_set. */
	void (*opened)(void *context, int fd, const char *path, const char *root);
	/* May be NULL. All of a process's code, with probes or not. */
	void (*scanned)(void *context, pid_t pid, pid_t thread, const mapping_vector *mappings);
	/* May be NULL. The process was forked from `parent`, or with 0 began a new program. */
	void (*memory_replaced)(void *context, pid_t pid, pid_t parent, uint64_t time);
};

struct follower_options {
	struct loop *loop;
	const struct features *features;
	struct catalog *catalog;
	const struct descriptions *descriptions;
	struct follower_scope scope;
	struct follower_events events;
};

struct follower;

/* Loads its programs, and gives no event yet. */
int follower_new(const struct follower_options *options, struct follower **follower,
		 struct error *error);
/* Reports what is running and mapped now, or releases the command. */
int follower_start(struct follower *follower, struct error *error);
/* Gives no more events, and lets a command go. */
void follower_stop(struct follower *follower);
void follower_free(struct follower *follower);

void follower_tick(struct follower *follower);
/* Looks at a process's mappings now, for one that is waiting for us. */
void follower_rescan(struct follower *follower, pid_t pid);

struct file_set *follower_files(struct follower *follower);
/* Reads a file that no process need have mapped yet, as the object that events will name. */
int follower_load_file(struct follower *follower, int fd, const char *path,
		       const struct object **object, struct error *error);

/* The pid to attach with. When it turns to 0, `mapped` is called again for every object. */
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
