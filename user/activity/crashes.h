/*
 * Keeps what bpf/signals.h copies of threads as they are delivered a fatal signal, and makes
 * records of that once their process has really died of it.
 */
#pragma once

#include "activity/seen_threads.h"
#include "capture/capture.h"

/* Its ring also carries the samples that are taken for a snap. */
struct crashes {
	struct capture *capture;
	struct inbox inbox;
	seen_vector dying;
	/* While it is set, it gets each of those samples, and takes over the stack. */
	void (*sampled)(void *context, struct user_stack *stack);
	void *context;
};

/* It must stay in place. Close it even after a failure. */
int crashes_open(struct crashes *crashes, struct loop *loop, struct capture *capture);
void crashes_close(struct crashes *crashes);

/* Reads the ring. Call it regularly, and never during a drain. */
void crashes_poll(struct crashes *crashes);
/*
 * For every process that ends, with a status as the follower gives it. After a crash it gives the
 * capture a record of that, and one for each thread, so drain first.
 */
void crashes_end_process(struct crashes *crashes, pid_t pid, int status);

bool status_is_crash(int status);
/* As "SIGSEGV". The caller frees it. */
char *status_signal_name(int status);
