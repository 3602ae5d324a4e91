#include "activity/seen_threads.h"

const struct activity_message *seen_threads_find_holder(const seen_vector *all,
							const struct state_message *waiter)
{
	const uint64_t wanted = own_number_beside(waiter->own_number, waiter->owner);

	for (size_t i = 0; waiter->owner && i < all->count; i++) {
		if (all->items[i].state.own_number == wanted)
			return &all->items[i].state.activity;
	}
	return NULL;
}

void seen_thread_describe(const struct seen_thread *seen, const seen_vector *all,
			  struct kernel_record *made)
{
	const struct activity_message *holder =
		seen->is_abandoned ? NULL : seen_threads_find_holder(all, &seen->state);
	struct activity_message message = seen->state.activity;

	if (holder) {
		message.holder = (struct task_identity){ holder->message.pid, holder->message.tid };
		memcpy(message.holder.name, holder->name, sizeof(holder->name));
	}
	describe_activity(made, RECORD_STATE, &message);
	made->activity.times = seen->state.times;
	made->activity.no_stack = seen->no_stack;
	describe_stack(made, seen->stack.frames.items, seen->stack.frames.count);
	if (seen->is_abandoned)
		describe_abandoned_mutex(made);
}

void seen_threads_free(seen_vector *threads)
{
	vector_for_each(seen, threads)
		user_stack_free(&seen->stack);
	vector_free(threads);
}
