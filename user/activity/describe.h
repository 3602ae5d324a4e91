/* Works out from a message what its thread waited for: the cause, the call, the path or peer. */
#pragma once

#include "records/activity.h"

/* A record and all that it points to, but for its stack. Zero it, and free `detail` at the end. */
struct kernel_record {
	struct record record;
	struct thread thread;
	struct activity activity;
	char call[sizeof("system call -2147483648")];
	struct buffer detail;
};

/* Replaces what it held. The record has no time and no stack yet. */
void describe_activity(struct kernel_record *made, enum record_kind kind,
		       const struct activity_message *message);
/* Adds the stack. For some system calls, only that tells the cause. */
void describe_stack(struct kernel_record *made, const struct frame *const *frames, size_t depth);
/* Says so, if its stack shows that the futex is a mutex's. */
void describe_abandoned_mutex(struct kernel_record *made);
bool activity_is_futex_wait(const struct activity_message *message);
