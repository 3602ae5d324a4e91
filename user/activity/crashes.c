#include "activity/crashes.h"

#include <sched.h>
#include <sys/wait.h>

#include "kernel/skeletons.h"

#define MAX_DYING_THREADS 16384
/* Of faults that were handled, in case the handler goes on to end the process. */
#define MAX_HELD_STACKS 64
/* A fault this close to the stack pointer is at the end of the stack. */
#define OVERFLOW_DISTANCE (64 * KIB)

bool status_is_crash(int status)
{
	return WIFSIGNALED(status) && signal_is_crash(WTERMSIG(status));
}

char *status_signal_name(int status)
{
	const char *name = sigabbrev_np(WTERMSIG(status));

	return string_format("SIG%s", name ? name : "RT");
}

static void take_signal(struct crashes *crashes, const struct state_message *message)
{
	struct seen_thread seen = { *message };

	if (crashes->dying.count == MAX_DYING_THREADS)
		return;
	if (inbox_take_stack(&crashes->inbox, &message->activity, &seen.stack))
		user_stack_unwind(&seen.stack, capture_stacks(crashes->capture),
				  message->fault_signal ? RECORD_CRASH : RECORD_STATE);
	else
		seen.no_stack = "too many threads died at once";
	vector_push(&crashes->dying, seen);
}

/* A snap samples the threads that are running, and those samples come through the same ring. */
static void take_sample(struct crashes *crashes, const struct activity_message *message)
{
	struct user_stack stack;

	if (!inbox_take_stack(&crashes->inbox, message, &stack))
		return;
	if (crashes->sampled)
		crashes->sampled(crashes->context, &stack);
	else
		user_stack_free(&stack);
}

void crashes_poll(struct crashes *crashes)
{
	struct inbox *inbox = &crashes->inbox;

	if (!inbox->ring.size)
		return;
	/* Its programs run with interrupts off, so a message is never half written for long. */
	for (enum ring_state state; (state = inbox_peek(inbox)) != RING_EMPTY;) {
		if (state == RING_BUSY) {
			sched_yield();
			continue;
		}
		if (((const struct message *)inbox->ring.message)->kind == MESSAGE_SIGNAL)
			take_signal(crashes, inbox->ring.message);
		else
			take_sample(crashes, inbox->ring.message);
		ring_skip(&inbox->ring);
	}
	ring_release(&inbox->ring);
	while (HASH_COUNT(inbox->held) > MAX_HELD_STACKS)
		inbox_drop(inbox, inbox->held);
}

static void ring_is_ready(void *crashes)
{
	crashes_poll(crashes);
}

int crashes_open(struct crashes *crashes, struct loop *loop, struct capture *capture)
{
	const struct capture_bpf *skeleton = capture_program(capture)->skeleton;

	*crashes = (struct crashes){ capture, { loop, { -1, ring_is_ready, crashes } } };
	return skeleton ? inbox_open(&crashes->inbox, skeleton->maps.activities) : 0;
}

void crashes_close(struct crashes *crashes)
{
	inbox_close(&crashes->inbox);
	seen_threads_free(&crashes->dying);
}

/* Any other signal than the last is one that the process survived. */
static seen_vector take_dead_threads(struct crashes *crashes, pid_t pid, uint32_t signal_number)
{
	seen_vector dead = { 0 };
	size_t kept = 0;

	vector_for_each(seen, &crashes->dying) {
		if (seen_message(seen)->pid != (uint32_t)pid)
			crashes->dying.items[kept++] = *seen;
		else if (seen->state.signal == signal_number || seen->state.signal == SIGKILL)
			vector_push(&dead, *seen);
		else
			user_stack_free(&seen->stack);
	}
	crashes->dying.count = kept;
	if (!kept)
		vector_free(&crashes->dying);
	return dead;
}

/* A signal such as SIGKILL is delivered to no thread in particular. */
static int rank_as_culprit(const struct seen_thread *seen)
{
	if (seen->state.signal != SIGKILL)
		return 3;
	if (seen->state.activity.state == STATE_RUNNING)
		return 2;
	return seen_message(seen)->tid == seen_message(seen)->pid;
}

static const char *explain(const struct state_message *state, int status, struct buffer *out)
{
	const bool is_overflow = state->fault_signal == SIGSEGV &&
				 state->fault_address - state->stack_pointer + OVERFLOW_DISTANCE <
					 2 * OVERFLOW_DISTANCE;

	out->length = 0;
	if (status & STATUS_OUT_OF_MEMORY)
		return "out of memory";
	if (is_overflow)
		buffer_add_string(out, "stack overflow");
	if (state->fault_signal && state->fault_signal != state->signal)
		buffer_printf(out, "%swhile handling SIG%s", is_overflow ? ", " : "",
			      sigabbrev_np((int)state->fault_signal));
	return out->length ? buffer_string(out) : NULL;
}

static void give(const struct crashes *crashes, const struct seen_thread *seen,
		 struct kernel_record *made)
{
	capture_give_activity(crashes->capture, &made->record, &made->activity,
			      capture_stream(crashes->capture)->complete_until,
			      seen_message(seen)->time);
}

static void give_crash(const struct crashes *crashes, const seen_vector *dead, pid_t pid,
		       int status, struct kernel_record *made)
{
	struct seen_thread unseen = { .no_stack = "the signal's delivery was not seen" };
	const struct seen_thread *culprit = &unseen;
	struct activity *activity = &made->activity;
	char *name = status_signal_name(status);

	unseen.state.activity.message =
		(struct message){ capture_stream(crashes->capture)->complete_until, pid, pid };
	vector_for_each(seen, dead) {
		if (culprit == &unseen || rank_as_culprit(seen) > rank_as_culprit(culprit))
			culprit = seen;
	}
	seen_thread_describe(culprit, dead, made);
	made->record.kind = RECORD_CRASH;
	*activity = (struct activity){
		.call = name,
		.detail = explain(&culprit->state, status, &made->detail),
		.no_stack = culprit->no_stack,
		.has_address = culprit->state.fault_signal,
		.address = culprit->state.fault_signal ? culprit->state.fault_address : 0,
	};
	give(crashes, culprit, made);
	free(name);
}

void crashes_end_process(struct crashes *crashes, pid_t pid, int status)
{
	struct kernel_record made = { 0 };
	seen_vector dead;

	crashes_poll(crashes);
	dead = take_dead_threads(crashes, pid, WTERMSIG(status));
	if (status_is_crash(status)) {
		give_crash(crashes, &dead, pid, status, &made);
		vector_for_each(seen, &dead) {
			seen_thread_describe(seen, &dead, &made);
			give(crashes, seen, &made);
		}
	}
	buffer_free(&made.detail);
	seen_threads_free(&dead);
}
