/*
 * Stops a command's threads with ptrace while the tracer attaches to what they have just mapped.
 *
 * The ptracer is a small process of its own (tracenote-hold), so that the command's signals and new
 * threads never wait for a tracer that is busy or stopped. It exits when the tracer does, and the
 * kernel then resumes the command.
 *
 * A thread can have only one ptracer, and debuggers need to be that. So a process is released soon
 * after it starts, and uprobes then have a thread attached again just before it loads, forks or
 * executes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <tracenote/wire.h>

#include "os/clock.h"
#include "util/error.h"

#define PTRACER_NAME "tracenote-hold"

/* After this, a stopped thread is resumed without the tracer's answer. */
#define STOP_TIMEOUT (10 * SECOND)

enum stop_reason {
	STOP_AT_FORK, /* in the new process, when following */
	STOP_AT_EXEC,
	STOP_AT_LOAD,    /* at the loader's hook, or after an mmap of code */
	STOP_AT_SYSCALL, /* as the last answer asked */
	STOP_TO_RELEASE, /* of no thread: the tracer must give every process those uprobes */
};

/* Sent to the tracer, which sends it back as its answer. */
struct ptrace_stop {
	uint64_t deadline;
	uint32_t reason;
	pid_t tid;
	/* These two are in the answer. */
	bool detaches; /* from this thread, when the stop is over */
	bool steps;    /* stop it again at its next system call */
};

/*
 * A BPF program asks for its thread to be stopped by sending it SIGURG or, if that would not stop
 * it, by spinning until the request is claimed. These functions run in the ptracer.
 */
struct stop_requests {
	/* Ends the thread's request. Returns whether it had one. */
	bool (*claim)(void *context, pid_t tid);
	bool (*next_spinner)(void *context, struct spinner *spinner);
	/*
	 * While that is set, threads spin instead of being signalled. Returns whether no request is
	 * left.
	 */
	bool (*set_leaving)(void *context, bool is_leaving);
	/* The ptracer is exiting, so no more requests may be made. */
	void (*end)(void *context);
	void *context;
	int claims_fd;   /* these two stay open in the ptracer */
	int spinners_fd; /* readable when a thread is spinning */
};

struct ptracer_options {
	pid_t pid;
	bool follows;
	bool stops_at_mmap; /* a forked child does, so it need not stop at its birth */
	struct stop_requests requests;
};

struct ptracer {
	pid_t pid;   /* 0 if there is none */
	int channel; /* readable when a thread has stopped */
};

int ptracer_start(struct ptracer *ptracer, const struct ptracer_options *options,
		  struct error *error);
/* 1 for a stop, 0 for none yet, and -EPIPE once the ptracer is gone. */
int ptracer_next(const struct ptracer *ptracer, struct ptrace_stop *stop);
void ptracer_resume(const struct ptracer *ptracer, const struct ptrace_stop *stop);
/* Whether the process's first thread is attached now. */
bool ptracer_has(const struct ptracer *ptracer, pid_t pid);
void ptracer_end(struct ptracer *ptracer);
