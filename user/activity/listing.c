#include "activity/listing.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <unistd.h>

#include "activity/cpu_events.h"
#include "kernel/skeletons.h"
#include "os/file.h"

#define MAX_LISTED_THREADS 65536
#define MAX_COPIED_BYTES (128 * MIB)
#define MAX_READING_TIME (5 * SECOND)
#define MAX_ROUNDS 50
#define SAMPLE_PERIOD MILLISECOND
/* A wait this long matters more than a later state that comes with a stack. */
#define LONG_WAIT (10 * MILLISECOND)

struct reading {
	seen_vector *threads;
	void (*between)(void *context);
	void *context;
	uint64_t deadline;
	size_t copied_bytes;
	uint32_t stalled_pid;
};

static int compare_tids(const void *left, const void *right)
{
	return compare_numbers(seen_message(left)->tid, seen_message(right)->tid);
}

static struct seen_thread *find_thread(const seen_vector *threads, uint32_t tid)
{
	const struct seen_thread key = { .state.activity.message.tid = tid };

	return threads->count
		       ? bsearch(&key, threads->items, threads->count, sizeof(key), compare_tids)
		       : NULL;
}

seen_vector listing_take(const struct capture *capture)
{
	const struct capture_bpf *skeleton = capture_program(capture)->skeleton;
	int fd = skeleton ? bpf_iter_create(bpf_link__fd(skeleton->links.list_threads)) : -1;
	seen_vector threads = { 0 };
	struct listed_thread listed;

	while (fd >= 0 && threads.count < MAX_LISTED_THREADS &&
	       file_read_fully(fd, &listed, sizeof(listed)) == sizeof(listed))
		vector_push(&threads, (struct seen_thread){ listed.state, listed.registers });
	file_close(&fd);
	vector_sort(&threads, compare_tids);
	return threads;
}

static void give_up(struct seen_thread *seen, const char *reason)
{
	user_stack_free(&seen->stack);
	seen->state.owner = 0;
	seen->no_stack = reason;
	seen->is_settled = true;
}

/* It is zeroed unless the thread waits for a futex whose memory can be read. */
static struct mutex_head read_awaited_mutex(const struct seen_thread *seen)
{
	const struct activity_message *activity = &seen->state.activity;
	struct mutex_head mutex;

	if (activity_is_futex_wait(activity) &&
	    process_read_memory((pid_t)activity->message.tid, activity->argument, &mutex,
				sizeof(mutex)))
		return mutex;
	return (struct mutex_head){ 0 };
}

static void read_thread(struct reading *reading, struct seen_thread *seen)
{
	const struct message *message = seen_message(seen);
	struct mutex_head mutex;

	if (clock_now() > reading->deadline || reading->copied_bytes > MAX_COPIED_BYTES) {
		give_up(seen, "there were too many threads to read");
		return;
	}
	seen->stack.thread = (struct thread){ message->pid, message->tid };
	seen->stack.time = message->time;
	if (message->pid == reading->stalled_pid ||
	    user_stack_read(&seen->stack, &seen->registers) == -ETIMEDOUT) {
		reading->stalled_pid = message->pid;
		give_up(seen, "its memory could not be read without a long wait");
		return;
	}
	reading->copied_bytes += seen->stack.copy.bytes.length;
	mutex = read_awaited_mutex(seen);
	seen->state.owner = mutex_owner(&mutex);
}

/*
 * `later` was listed after the mutex was read. It is read again, as its holder may have just left.
 */
static bool is_abandoned(const struct seen_thread *seen, const seen_vector *later)
{
	const struct activity_message *holder = seen_threads_find_holder(later, &seen->state);
	struct mutex_head mutex;

	if (!seen->state.owner || later->count == MAX_LISTED_THREADS ||
	    (holder && holder->message.pid == seen_message(seen)->pid))
		return false;
	mutex = read_awaited_mutex(seen);
	return mutex_owner(&mutex) == seen->state.owner && !(mutex.kind & MUTEX_KIND_SHARED);
}

/* Its times stay those of the first listing, which is when the history was copied. */
static void take_later_state(struct seen_thread *seen, const struct state_message *later)
{
	const struct state_message first = seen->state;

	user_stack_free(&seen->stack);
	seen->state = *later;
	seen->state.times = first.times;
	seen->state.activity.message.time = first.activity.message.time;
	seen->state.activity.duration = 0;
}

static void check_thread(struct seen_thread *seen, const struct seen_thread *later)
{
	const struct activity_message *activity = &seen->state.activity;

	if (seen->is_settled) {
		/* Holders from different rounds could make up a cycle that never was. */
		if (!later || later->state.switches != seen->state.switches ||
		    later->state.activity.state != STATE_BLOCKED)
			seen->state.owner = 0;
	} else if (!later) {
		give_up(seen, "it ended as it was being read");
	} else if (activity->state != STATE_RUNNING &&
		   later->state.switches == seen->state.switches &&
		   later->state.activity.state != STATE_RUNNING) {
		seen->is_settled = true;
		if (!seen->stack.copy.bytes.length)
			give_up(seen, "its memory could not be read");
	} else if (state_is_blocked(activity->state) && activity->duration >= LONG_WAIT) {
		give_up(seen, "it woke as it was being read");
	} else {
		take_later_state(seen, &later->state);
		seen->registers = later->registers;
	}
}

/* Returns whether any thread is left. */
static bool read_round(struct reading *reading, const struct capture *capture)
{
	seen_vector later;
	bool is_any_left = false;

	vector_for_each(seen, reading->threads) {
		if (seen->is_settled || seen->state.activity.state == STATE_RUNNING)
			continue;
		read_thread(reading, seen);
		reading->between(reading->context);
	}
	later = listing_take(capture);
	vector_for_each(seen, reading->threads) {
		const bool was_settled = seen->is_settled;

		check_thread(seen, find_thread(&later, seen_message(seen)->tid));
		if (seen->is_settled && !was_settled)
			seen->is_abandoned = is_abandoned(seen, &later);
		is_any_left |= !seen->is_settled;
	}
	seen_threads_free(&later);
	return is_any_left;
}

static void take_sample(void *threads, struct user_stack *stack)
{
	struct seen_thread *seen = find_thread(threads, stack->thread.tid);

	if (!seen || seen->is_settled) {
		user_stack_free(stack);
		return;
	}
	seen->state.activity.state = STATE_RUNNING;
	seen->stack = *stack;
	seen->is_settled = true;
}

static void read_in_rounds(struct reading *reading, struct crashes *crashes)
{
	const struct capture *capture = crashes->capture;
	struct cpu_events clocks = { bpf_program__fd(
					     capture_program(capture)->skeleton->progs.take_sample),
				     PERF_COUNT_SW_CPU_CLOCK, SAMPLE_PERIOD };

	/* Samples may be left over from the last snap. */
	crashes_poll(crashes);
	crashes->sampled = take_sample;
	crashes->context = reading->threads;
	for (int round = 0; round < MAX_ROUNDS && read_round(reading, capture); round++) {
		if (!round)
			cpu_events_update(&clocks, capture_cpu_count(capture));
		usleep(SAMPLE_PERIOD / MICROSECOND);
		crashes_poll(crashes);
		reading->between(reading->context);
	}
	crashes->sampled = NULL;
	cpu_events_close(&clocks);
}

void listing_read_stacks(seen_vector *threads, struct crashes *crashes,
			 void (*between)(void *context), void *context)
{
	if (threads->count)
		read_in_rounds(&(struct reading){ threads, between, context,
						  clock_now() + MAX_READING_TIME },
			       crashes);
	vector_for_each(seen, threads) {
		if (!seen->is_settled)
			give_up(seen, "it kept running, and could not be sampled");
		if (!seen->no_stack)
			user_stack_unwind(&seen->stack, capture_stacks(crashes->capture),
					  RECORD_SAMPLE);
		between(context);
	}
}
