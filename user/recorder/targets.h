/*
 * What the recorder does as the traced processes start, map files and end. It also decides whether
 * tracing may start: a command is held before its first instruction, and a failure until then
 * refuses it. A later failure is only a warning.
 */
#pragma once

#include "recorder/code_watch.h"
#include "recorder/probes.h"

struct targets_deps {
	const struct follower_scope *scope;
	const struct catalog *catalog;
	struct follower *follower;
	struct capture *capture;
	struct console *console;
	struct store *store;
	const struct selection *selection;
	struct router *router;
	struct snaps *snaps;
	struct probes *probes;
	struct code_watch *code;
	struct crashes *crashes;
	struct lanes *lanes;
	const struct error *no_bpf; /* why there is none, or NULL */
	pid_t pid;                  /* the process that the user named, or 0 */
	bool allows_app_control;
	bool allows_unsafe;
	/* Called when a command that was refused is left held. */
	void (*command_refused)(void *context);
	void *context;
};

struct targets;

/* It is made in two steps, because the follower is made with its events and is one of its deps. */
struct targets *targets_new(void);
struct follower_events targets_events(struct targets *targets);
void targets_connect(struct targets *targets, const struct targets_deps *deps);
void targets_free(struct targets *targets);

/* For the lanes' events. */
void targets_mark_gap(void *targets, pid_t pid, uint64_t since, const char *cause);
void targets_warn(void *targets, const char *text);
void targets_note_fork(void *targets, uint64_t since);

/* Returns once running processes are attached, or once a command has begun to load. */
int targets_start(struct targets *targets, struct error *error);
/* Describes the refusal of a program that has no TN_FAST site, given why there is no BPF. */
int targets_refuse_without_lane(const struct error *no_bpf, struct error *error);
/* Fails if the command was refused. */
int targets_refusal(const struct targets *targets, struct error *error);
bool targets_were_refused(const struct targets *targets);
/* At the end: checks the selected names, if the start could not because it ran only a wrapper. */
void targets_check_names_late(struct targets *targets);
/* At the end: fails if there is no BPF, and the command turned out to have no lane. */
int targets_check_any_was_recorded(const struct targets *targets, struct error *error);
