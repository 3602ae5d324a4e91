/* The files that followed processes map: has the owner attach to them, and retires them. */
#pragma once

#include "follow/events.h"

struct followed_objects {
	const struct follower_options *options;
	struct file_set files;
	VECTOR(uint64_t) attached_at; /* by object index; 0 if it has not been attached */
	bool may_have_unused;         /* set this when a process has lost a mapping */
};

void objects_init(struct followed_objects *objects, const struct follower_options *options);
void objects_free(struct followed_objects *objects);
/* Limits how long the scans that follow may read files, and so delay the loop's other work. */
void objects_reset_deadline(struct followed_objects *objects);

/* Sends `mapped`. Returns whether that turned anything on. */
bool objects_attach(struct followed_objects *objects, pid_t pid, const mapped_vector *mapped);
/*
 * Sends `mapped` for every object that is not retired, and returns whether that turned anything on.
 */
bool objects_attach_all(const struct followed_objects *objects);
/* Whether the object's first attach turned something on, and came after `time`. */
bool objects_was_attached_after(const struct followed_objects *objects, const struct object *object,
				uint64_t time);

/* Retires one object whose file is being overwritten. Returns false if there is none. */
bool objects_retire_changed(struct followed_objects *objects);
/*
 * Retires the temporary objects that no process maps any more: deleted files, such as
 * tn_register's, and, unless loads stop for ptrace, libraries whose semaphores are at risk.
 * Attaching those again after each load is the only way to raise the right semaphores.
 */
void objects_retire_unused(struct followed_objects *objects, bool loads_stop,
			   bool (*is_mapped)(void *context, uint64_t inode), void *context);
