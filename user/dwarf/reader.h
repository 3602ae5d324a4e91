/*
 * Has a child process read untrusted debug information. A megabyte of it can keep libdw busy for
 * hours, make it allocate without end, or crash it, and libdw cannot be interrupted. A process can
 * be killed.
 *
 * The child starts at the first request, and dies with the thread that made it. When it crashes or
 * passes a limit on time or memory, the file in hand is given up, and the next request starts
 * another child.
 */
#pragma once

#include <sys/types.h>

#include "dwarf/child/protocol.h"
#include "os/ipc.h"
#include "util/allowance.h"
#include "util/buffer.h"

struct dwarf_child {
	pid_t pid; /* 0 if there is none */
	int pidfd;
	int channel;
	uint64_t cpu_time; /* how much of it has been charged */
};

/* A zeroed one is ready for use. */
struct dwarf_reader {
	struct dwarf_child child;
	uint64_t children_stopped;
	struct allowance time;
	unsigned int files_over_limit;
	bool has_given_up_a_file;
	/* If set, it answers in this process, with no limits. A fuzzer cannot see into a child. */
	struct dwarf_server *local_server;
	/* If set, it is called regularly while an answer takes long. It must not use the reader. */
	void (*while_waiting)(void *context);
	void *context;
};

/* A file that the reader is asked about. Zero it, and set `fds`. */
struct dwarf_source {
	struct ipc_fds fds; /* borrowed, in the order of enum dwarf_descriptor */
	uint64_t sent_to;   /* which child has them, counting from 1 */
	bool is_given_up;
};

/*
 * Fills in the request's `file`, and puts the answer in the empty buffer `reply`. Fails if the file
 * has been given up. The reply is as untrusted as the file.
 */
bool dwarf_reader_ask(struct dwarf_reader *reader, struct dwarf_source *source,
		      struct dwarf_request request, struct buffer *reply);
/* Call it before closing the source's descriptors. */
void dwarf_reader_forget(struct dwarf_reader *reader, struct dwarf_source *source);
/* Kills and reaps the child, if there is one. */
void dwarf_reader_stop(struct dwarf_reader *reader);
