/* The recorder: attaches what the options select, and sends each record where they say. */
#pragma once

#include "follow/follower.h"
#include "options/options.h"
#include "store/runtime_dir.h"
#include "store/stream.h"

struct recorder_options {
	struct loop *loop;
	struct follower_scope scope;
	struct settings *settings; /* taken over */
	bool starts_suspended;
	const struct descriptions *descriptions;
	const char *name;
	const char *snap_directory; /* absolute */
	uint64_t history_size;
	size_t ring_size; /* 0 for the default */
	int print_fd;
	bool allows_app_control;
	bool allows_unsafe;
};

struct recorder;

/* Gets everything ready, and attaches nothing. */
int recorder_new(const struct recorder_options *options, struct recorder **recorder,
		 struct error *error);
/* Returns once a running process's probes are live, or once a command is released. */
int recorder_start(struct recorder *recorder, struct error *error);
/*
 * Does what is due, waiting until `deadline` at the latest. Returns false when it is time to
 * finish.
 */
bool recorder_step(struct recorder *recorder, uint64_t deadline);
void recorder_request_stop(struct recorder *recorder);
/* The same, for a signal. One that comes while it is stopping ends its wait for a pipe's reader. */
void recorder_interrupt(struct recorder *recorder);
bool recorder_is_stopping(const struct recorder *recorder);
const char *recorder_name(const struct recorder *recorder);
/* Fails if the command was refused before it ran. */
int recorder_refusal(const struct recorder *recorder, struct error *error);
/*
 * In place of recorder_finish, after that or a failed start. Completes only the requests under way.
 */
void recorder_abandon(struct recorder *recorder);
/* Detaches, completes the files and gives up the name. */
int recorder_finish(struct recorder *recorder, struct error *error);
/* Waits until what it has printed is written, and returns the failure to write it. */
int recorder_free(struct recorder *recorder);

const struct runtime_dir *recorder_home(const struct recorder *recorder);
/* Tells the user, on standard error, without ever blocking. */
void recorder_say(struct recorder *recorder, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Waits until all that it has said is written. */
void recorder_flush_messages(struct recorder *recorder);
size_t recorder_selected_count(const struct recorder *recorder);

/* ---- Control ---- */

struct set_request {
	const char *text;
	enum option_origin origin;
	pid_t pid; /* of the caller, for FROM_APPLICATION */
	pid_t tid;
	struct buffer shown; /* what `what` and `help` print; the caller frees these two */
	struct buffer warnings;
	bool is_misspelt; /* the failure is the options' fault */
};

/* Applies all of it or none. What is selected is live on return. */
int recorder_set(struct recorder *recorder, struct set_request *request, struct error *error);
/* Calls `done`, maybe at once, when what is no longer selected has been detached. */
void recorder_when_settled(struct recorder *recorder, void (*done)(void *context), void *context);
void recorder_suspend(struct recorder *recorder, bool suspended);
int recorder_suspend_thread(struct recorder *recorder, pid_t tid, bool suspended,
			    struct error *error);

struct snap_request {
	const char *reason;
	const char *path;  /* NULL for a name of the recorder's choosing */
	uint64_t last;     /* how far back to go; 0 for all */
	pid_t dead_pid;    /* the process whose death it is for */
	bool is_automatic; /* so it must not take the last of the disk */
	/* Gets the file's path, or an error. May be NULL. */
	void (*done)(void *context, int result, const char *path, const struct error *error);
	void *context;
};

void recorder_snap(struct recorder *recorder, const struct snap_request *request);

enum report_format {
	REPORT_TEXT,
	REPORT_JSON,
	REPORT_PROMETHEUS,
};

void recorder_add_counts(struct recorder *recorder, enum report_format format, bool per_cpu,
			 struct buffer *out);
void recorder_add_status(struct recorder *recorder, enum report_format format, struct buffer *out);

/* The stream gets the records selected with external=, until it is removed. */
void recorder_add_listener(struct recorder *recorder, struct line_stream *stream);
void recorder_remove_listener(struct recorder *recorder, const struct line_stream *stream);
bool recorder_selects(const struct recorder *recorder, unsigned int destinations);
