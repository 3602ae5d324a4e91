/* What a follower is told to follow, and the events that it sends to its owner. */
#pragma once

#include "kernel/features.h"
#include "os/clock.h"
#include "os/loop.h"
#include "process/command.h"
#include "process/files.h"

/* How often follower_tick must be called for a new file to be noticed in time. */
#define FOLLOWER_TICK (50 * MILLISECOND)

/* Give one of the first five. With none, every BPF program is loaded, to test that it can be. */
struct follower_scope {
	pid_t pid;
	const char *exe;
	const struct command *command;
	const char *cgroup;
	const char *unit; /* of systemd */
	bool follows;     /* the descendants too */
};

static inline bool follower_scope_has_cgroup(const struct follower_scope *scope)
{
	return scope->cgroup || scope->unit;
}

/* Whether processes can join after all the earlier ones have ended. */
static inline bool follower_scope_is_open_ended(const struct follower_scope *scope)
{
	return scope->exe || follower_scope_has_cgroup(scope);
}

struct follower_events {
	/* A process is newly followed, or has executed another program. */
	void (*started)(void *context, pid_t pid, const char *command);
	/*
	 * Attach to these objects, with follower_pid_filter. They may have been seen before.
	 * Returns whether that turned anything on. `pid` is 0 if the files are in no process in
	 * particular.
	 */
	bool (*mapped)(void *context, pid_t pid, const mapped_vector *objects);
	/*
	 * Detach from this object: its file is being overwritten, or nobody uses it. Keep
	 * the read lease until the links are closed (process/guard.h). The object may later come
	 * back in `mapped`, for another file with the same sites.
	 */
	void (*retired)(void *context, const struct object *object, int lease);
	bool (*is_on)(void *context, const struct site *site);
	/* Hits since then may have been missed. */
	void (*gap)(void *context, pid_t pid, uint64_t since, const char *cause);
	/*
	 * The command has its first program and libraries mapped, and is stopped before any of its
	 * code. `failure` is set if one of them cannot be used. Return false to leave it stopped.
	 */
	bool (*ready)(void *context, const struct error *failure);
	/* `status` is as wait gives it, or STATUS_UNKNOWN. */
	void (*ended)(void *context, pid_t pid, int status);
	void (*warn)(void *context, const char *text);
	void *context;
	/* May be NULL. As in struct file_set. */
	void (*opened)(void *context, int fd, const char *path, const char *root);
	/*
	 * May be NULL. All of a process's executable mappings, with probes or not. They were read
	 * at `read_at` or soon after.
	 */
	void (*scanned)(void *context, pid_t pid, pid_t thread, const mapping_vector *mappings,
			uint64_t read_at);
	/* May be NULL. The process was forked from `parent`, or with 0 began a new program. */
	void (*memory_replaced)(void *context, pid_t pid, pid_t parent, uint64_t time);
	/* Only without BPF. The process waits to be told that its lane is set up. */
	void (*announced)(void *context, pid_t pid);
};

struct follower_options {
	struct loop *loop;
	const struct features *features;
	struct catalog *catalog;
	const struct descriptions *descriptions;
	struct follower_scope scope;
	struct follower_events events;
	bool keeps_exiting; /* as in bpf/lifecycle.bpf.c */
};

/* Calls one of options->events with its context. */
#define follower_emit(options, event, ...) \
	(options)->events.event((options)->events.context, __VA_ARGS__)
