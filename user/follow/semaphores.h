/*
 * Repairs semaphores that the kernel miscounts because a page of their file is mapped twice, as
 * lld and mold lay files out.
 *
 * A doubled semaphore is in a data page that is mapped twice. The kernel raises it in the first
 * writable copy. For a file that is mapped with its probes attached, that is the RELRO segment's,
 * which the program does not test. By the time the kernel lowers it, the loader has protected that
 * copy, so it lowers the real one. Writing the missing count to the real one puts both right.
 *
 * A page of code can be mapped twice too. The kernel patches both copies, raises the semaphore once
 * for the two, and later lowers it for each. It will not go below 0, and leaves the breakpoint in
 * instead. No hit is missed, but the same write is needed.
 */
#pragma once

#include "follow/events.h"

struct pending_repair {
	struct mapped_object mapped;
	uint64_t since; /* its semaphores may have been too low from then on */
};

/* The objects of one process that are still to be checked. Fill in `options` and `pid`. */
struct semaphore_repairs {
	const struct follower_options *options;
	pid_t pid;
	VECTOR(struct pending_repair) pending; /* oldest first */
};

enum repair_mode {
	REPAIR_STOPPED,  /* in a ptrace stop: the file's code has not run, and it stays mapped */
	REPAIR_RUNNING,  /* an object that its loader has not protected yet stays pending */
	REPAIR_LAST_TRY, /* nothing stays pending */
};

/* Whether a site that is on depends on a doubled semaphore. */
bool semaphores_are_at_risk(const struct follower_options *options, const struct object *object);
/* Whether attaching now would raise the copies that the program tests. */
bool semaphores_are_safe_to_attach(pid_t thread, const struct mapped_object *mapped);

/* Makes a newly attached object pending, if the kernel may have miscounted in it. */
void semaphores_add(struct semaphore_repairs *repairs, const struct mapped_object *mapped,
		    uint64_t since);
/* Raises the pending semaphores that can be raised, and reports those that never will be. */
void semaphores_repair(struct semaphore_repairs *repairs, enum repair_mode mode);
/* At the program's end: marks a gap for each object that is still pending and at risk. */
void semaphores_abandon(struct semaphore_repairs *repairs);
void semaphores_inherit(struct semaphore_repairs *child, const struct semaphore_repairs *parent);
void semaphores_free(struct semaphore_repairs *repairs);
