/*
 * What one process of `run` is doing with regard to ptrace, and its hooks: the uprobes that make
 * it stop at each load, and that bring ptrace back before it forks or executes. Under `attach`
 * there is no ptracer, and so no hook.
 */
#pragma once

#include "kernel/attach.h"
#include "process/loader.h"
#include "process/ptracer.h"

struct tracee {
	pid_t pid;
	const struct ptracer *ptracer;
	struct loader loader;
	uint64_t hooked_at;
	uint64_t seen_loading_at; /* its last stop at which its loader was not done */
	uint32_t steps;           /* system call stops since its last load */
	bool has_leak_checker;    /* so ptrace is attached only for the length of each stop */
	bool has_all_hooks;       /* so it can be released */
	bool is_starting; /* it is at exec or in its loader, and is scanned when that is done */
};

struct tracee tracee_make(pid_t pid, const struct ptracer *ptracer);
/* Replaces its hook, in `hooks`, with one on the loader that `thread` has now. */
void tracee_hook_loader(struct tracee *tracee, struct attach_set *hooks, pid_t thread);
/* Adds the hooks that it needs once it is released. */
void tracee_hook_all(struct tracee *tracee, struct attach_set *hooks, bool follows);
void tracee_remove_hooks(pid_t pid, struct attach_set *hooks);
/* For a hook whose link is gone, or is about to be removed. */
void tracee_forget_hook(struct tracee *tracee);
bool tracee_has_hook(const struct tracee *tracee);
/* During or just after an exec: whether ptrace is attached, so that it stops. */
bool tracee_stops_at_exec(const struct tracee *tracee);
/*
 * Whether it is known to be still in the loader of a program that it executed at `exec_time`, as
 * when a library is missing. A loader that had finished would have stopped it.
 */
bool tracee_is_in_loader(const struct tracee *tracee, uint64_t exec_time);
