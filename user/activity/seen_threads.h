/* Threads as they were seen at one moment, and the records that are made of them. */
#pragma once

#include "activity/describe.h"
#include "activity/inbox.h"

struct seen_thread {
	struct state_message state;
	struct user_registers registers; /* only while its stack has yet to be read */
	struct user_stack stack;
	const char *no_stack; /* why it has none */
	bool is_abandoned;    /* it waits for a mutex whose holder is no thread of its process */
	bool is_settled;      /* it has its stack, or will get none */
};

typedef VECTOR(struct seen_thread) seen_vector;

static inline const struct message *seen_message(const struct seen_thread *seen)
{
	return &seen->state.activity.message;
}

/* The one of `all` that holds the mutex for which the thread waits, or NULL. */
const struct activity_message *seen_threads_find_holder(const seen_vector *all,
							const struct state_message *waiter);
/* Describes one of `all` as a RECORD_STATE. A mutex's holder is sought among the others. */
void seen_thread_describe(const struct seen_thread *seen, const seen_vector *all,
			  struct kernel_record *made);
void seen_threads_free(seen_vector *threads);
