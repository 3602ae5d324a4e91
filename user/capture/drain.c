/*
 * Merges the rings into one stream of records, in strict time order.
 *
 * A thread can be preempted between reading the clock and writing its message, and so turn up
 * behind a later one. Its hit was then still in progress at that later time, so it is given that
 * time. This keeps every timestamp within its hit, and needs no buffer for reordering.
 */
#include "capture/captured.h"

/* How often to look again at a message that another CPU is in the middle of writing. */
#define BUSY_RETRIES 2000
#define CONTINUATION_OFFSET (WIRE_MAX_ARGUMENTS * sizeof(uint64_t))

static uint64_t next_time(struct capture *capture, uint64_t time)
{
	capture->last_time = time > capture->last_time ? time : capture->last_time + 1;
	return capture->last_time;
}

/* It takes no later time than it must, so that it delays no record that is still in a ring. */
struct record capture_make_loss(struct capture *capture, struct loss loss)
{
	return (struct record){ next_time(capture, capture->drained_until), capture->wall_offset,
				.loss = loss, .kind = RECORD_LOSS };
}

struct live_thread *capture_threads(const struct capture *capture)
{
	return capture->threads;
}

static struct live_thread *look_up_thread(const struct capture *capture, uint32_t tid)
{
	struct live_thread *thread;

	HASH_FIND(hh, capture->threads, &tid, sizeof(tid), thread);
	return thread;
}

static struct live_thread *look_up_or_add_thread(struct capture *capture, uint32_t tid)
{
	struct live_thread *thread = look_up_thread(capture, tid);

	if (!thread) {
		thread = memory_zeroed(1, sizeof(*thread));
		thread->identity.tid = tid;
		HASH_ADD(hh, capture->threads, identity.tid, sizeof(tid), thread);
	}
	return thread;
}

static inline struct live_thread *find_or_add_thread(struct capture *capture,
						     const struct message *message)
{
	struct live_thread **recent = &capture->recent_threads[message->tid % THREAD_CACHE_SIZE];

	if (UNLIKELY(!*recent || (*recent)->identity.tid != message->tid))
		*recent = look_up_or_add_thread(capture, message->tid);
	/* Storing it every time would stall the wider load that compares identities. */
	if (UNLIKELY((*recent)->identity.pid != message->pid))
		(*recent)->identity.pid = message->pid;
	return *recent;
}

static void end_thread(struct capture *capture, struct live_thread *thread)
{
	if (!thread)
		return;
	capture->options.events.thread_ended(capture->options.events.context, thread);
	capture->recent_threads[thread->identity.tid % THREAD_CACHE_SIZE] = NULL;
	HASH_DEL(capture->threads, thread);
	buffer_free(&thread->pieces);
	buffer_free(&thread->stack.bytes);
	free(thread);
}

void capture_free_threads(struct capture *capture)
{
	while (capture->threads)
		end_thread(capture, capture->threads);
}

/* Returns false while there is more to come. A hit that lost a piece never sends its last one. */
static bool join_pieces(struct live_thread *thread, const struct message *message,
			const char **body, size_t *size)
{
	const size_t skipped = message->flags & HIT_IS_CONTINUATION ? CONTINUATION_OFFSET : 0;

	if (!skipped)
		thread->pieces.length = 0;
	buffer_add(&thread->pieces, *body + skipped, *size - skipped);
	*body = thread->pieces.data;
	*size = thread->pieces.length;
	return !(message->flags & HIT_CONTINUES);
}

static void take_hit(struct capture *capture, const struct source *source,
		     const struct message *message)
{
	const struct site_slot *slot = &capture->site_slots.items[message->site];
	struct live_thread *thread = find_or_add_thread(capture, message);
	size_t size = source->ring.message_size - sizeof(*message);
	const char *body = (const char *)(message + 1);
	struct record record;

	if (UNLIKELY((message->flags & (HIT_CONTINUES | HIT_IS_CONTINUATION)) &&
		     !join_pieces(thread, message, &body, &size)))
		return;
	capture->slots.items[slot->tracepoint].given++;
	record.time = next_time(capture, message->time);
	record.kind = RECORD_HIT;
	record.wall_offset = capture->wall_offset;
	record.site = slot->site;
	record.thread = &thread->identity;
	record.cpu = source->cpu;
	record.flags = message->flags & HIT_AFTER_BREAK ? RECORD_AFTER_BREAK : 0;
	record.payload = capture->payload;
	record.caller = NULL;
	record.stack_depth = 0;
	record.payload_size = UNLIKELY(message->unreadable)
				      ? 0
				      : packing_apply(&slot->packing, body, size, capture->payload);
	if (UNLIKELY(!record.payload_size))
		record.payload_size = site_payload_from_hit(slot->site, message->unreadable, body,
							    size, capture->payload);
	if (UNLIKELY(message->flags & (HIT_HAS_CALLER | HIT_HAS_STACK)))
		capture_add_origin(capture, thread, message, &record);
	capture->options.events.record(capture->options.events.context, &record, thread,
				       message->destinations);
}

static void take_name(struct capture *capture, const struct name_message *notice)
{
	struct live_thread *thread = find_or_add_thread(capture, &notice->message);
	char *name = thread->identity.name;

	thread->has_shifts = true;
	thread->shifts = (struct clock_shifts){ notice->monotonic_shift, notice->boot_shift };
	memset(name, 0, THREAD_NAME_SIZE);
	memcpy(name, notice->name, strnlen(notice->name, THREAD_NAME_SIZE - 1));
}

static void take_firing(const struct capture *capture, const struct trigger_message *notice)
{
	const struct trigger_firing firing = {
		.slot = notice->trigger,
		.count = 1,
		.site = capture->site_slots.items[notice->message.site].site,
		.pid = notice->message.pid,
		.tid = notice->message.tid,
		.duration = notice->duration,
		.still_open = notice->still_open,
	};

	capture->options.events.fired(capture->options.events.context, &firing);
}

static void take_message(struct capture *capture, const struct source *source)
{
	const struct message *message = source->ring.message;

	if (LIKELY(message->kind == MESSAGE_HIT))
		take_hit(capture, source, message);
	else if (message->kind == MESSAGE_THREAD_NAME)
		take_name(capture, source->ring.message);
	else if (message->kind == MESSAGE_THREAD_EXIT)
		end_thread(capture, look_up_thread(capture, message->tid));
	else if (message->kind == MESSAGE_TRIGGER)
		take_firing(capture, source->ring.message);
	else if (message->kind == MESSAGE_REQUEST)
		capture->options.events.requested(capture->options.events.context,
						  source->ring.message);
	else
		capture_take_origin(find_or_add_thread(capture, message), message);
}

/* A message from `until` or later counts as none. */
static inline enum ring_state peek_before(struct source *source, uint64_t until, uint64_t *time)
{
	enum ring_state state = ring_peek(&source->ring);

	for (int i = 0; state == RING_BUSY && i < BUSY_RETRIES; i++)
		state = ring_peek(&source->ring);
	if (UNLIKELY(state != RING_READY))
		return state;
	*time = ((const struct message *)source->ring.message)->time;
	return *time < until ? RING_READY : RING_EMPTY;
}

/*
 * A half-written message stops them all: behind it may be a thread's record that precedes another
 * ring's.
 */
static bool merge_until(struct capture *capture, uint64_t until)
{
	enum ring_state state = RING_EMPTY;
	uint64_t time = 0;

	capture->heap.count = 0;
	for (size_t i = 0; state != RING_BUSY && i < capture->source_count; i++) {
		state = peek_before(&capture->sources[i], until, &time);
		if (state == RING_READY)
			heap_add(&capture->heap, time, &capture->sources[i]);
	}
	while (state != RING_BUSY && capture->heap.count) {
		struct source *source = capture->heap.items[0].stream;
		const uint64_t rival = heap_second_time(&capture->heap);

		do {
			take_message(capture, source);
			ring_skip(&source->ring);
			state = peek_before(source, until, &time);
		} while (state == RING_READY && time <= rival);
		if (state == RING_READY)
			heap_update_first(&capture->heap, time);
		else
			heap_remove_first(&capture->heap);
	}
	for (size_t i = 0; i < capture->source_count; i++)
		ring_release(&capture->sources[i].ring);
	return state != RING_BUSY;
}

/* A thread's exit message can be lost like any other. */
static void end_vanished_threads(struct capture *capture)
{
	const uint64_t missed = capture->state->missed_exits;
	struct live_thread *thread, *next;

	if (missed == capture->seen_missed_exits)
		return;
	capture->seen_missed_exits = missed;
	HASH_ITER(hh, capture->threads, thread, next)
		thread->has_vanished = !process_has_thread((pid_t)thread->identity.pid,
							   (pid_t)thread->identity.tid);
	/* Their last records may have come since the merge began. */
	if (!merge_until(capture, clock_now()))
		capture->seen_missed_exits--;
	HASH_ITER(hh, capture->threads, thread, next) {
		if (thread->has_vanished && missed == capture->seen_missed_exits)
			end_thread(capture, thread);
	}
}

bool capture_drain(struct capture *capture)
{
	const uint64_t until = clock_now();
	const bool is_whole = merge_until(capture, until);

	if (is_whole) {
		capture->drained_until = until;
		end_vanished_threads(capture);
	}
	capture_collect_losses(capture);
	return is_whole;
}
