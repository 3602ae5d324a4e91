#include "capture/hit_source.h"

#include <sys/param.h>

#include "capture/site_config.h"
#include "util/heap.h"

/* How often to read again a message that another CPU is in the middle of writing. */
#define BUSY_RETRIES 2000
/* Every piece of a hit but the first repeats the arguments' words. */
#define CONTINUATION_OFFSET (WIRE_MAX_ARGUMENTS * sizeof(uint64_t))

struct hit_source {
	struct record_source base;
	struct hit_source_parts parts;
	stream_heap ready;              /* during a drain, the rings that have a message */
	uint64_t refused;               /* messages, since the last loss record */
	char payload[MAX_PAYLOAD_SIZE]; /* of the last record */
};

enum joining {
	PIECE_INVALID,
	PIECE_KEPT, /* more is to come */
	PIECE_COMPLETES_HIT,
};

static bool has_known_site(const struct hit_source *source, const struct message *message)
{
	return message->site < source->parts.slots->sites.count;
}

static const struct site_slot *slot_of(const struct hit_source *source,
				       const struct message *message)
{
	return &source->parts.slots->sites.items[message->site];
}

static inline struct live_thread *thread_of(const struct hit_source *source,
					    const struct message *message)
{
	return live_threads_get(source->parts.threads, message->pid, message->tid);
}

/* A hit that lost a piece never sends its last one, and the next first piece starts afresh. */
static enum joining join_piece(struct buffer *pieces, const struct message *message, size_t size)
{
	const size_t skipped = message->flags & HIT_IS_CONTINUATION ? CONTINUATION_OFFSET : 0;

	if (size < skipped)
		return PIECE_INVALID;
	if (!skipped)
		pieces->length = 0;
	buffer_add(pieces, (const char *)(message + 1) + skipped, size - skipped);
	return message->flags & HIT_CONTINUES ? PIECE_KEPT : PIECE_COMPLETES_HIT;
}

/*
 * Returns false if the hit is invalid. `flags` and `unreadable` are the message's. They are
 * parameters so that the usual hit, where they are nearly all 0, gets a copy without their
 * branches.
 */
static ALWAYS_INLINE bool take_hit(struct hit_source *source, struct record_stream *stream,
				   const struct hit_ring *ring, unsigned int flags,
				   uint16_t unreadable)
{
	const struct message *message = ring->ring.message;
	size_t size = ring->ring.message_size - sizeof(*message);
	const char *body = (const char *)(message + 1);
	const struct site_slot *slot;
	struct live_thread *thread;
	struct record record;

	if (UNLIKELY(!has_known_site(source, message)))
		return false;
	slot = slot_of(source, message);
	thread = thread_of(source, message);
	if (flags & (HIT_CONTINUES | HIT_IS_CONTINUATION)) {
		const enum joining joining = join_piece(&thread->pieces, message, size);

		if (joining != PIECE_COMPLETES_HIT)
			return joining == PIECE_KEPT;
		body = thread->pieces.data;
		size = thread->pieces.length;
	}
	if (flags & HIT_HAS_TIMES) {
		if (size < sizeof(struct thread_times))
			return false;
		size -= sizeof(struct thread_times);
		if (source->parts.threads->have_times)
			memcpy(&thread->identity.times, body + size, sizeof(struct thread_times));
	}
	record.payload = source->payload;
	record.payload_size =
		unreadable ? 0 : packing_apply(&slot->packing, body, size, source->payload);
	if (UNLIKELY(!record.payload_size)) {
		if ((message->destinations & TO_ANY_WITH_ARGUMENTS) &&
		    size < slot->site->argument_count * sizeof(uint64_t))
			return false;
		record.payload_size =
			packing_apply_general(slot->site, unreadable, body, size, source->payload);
	}
	slot->counts->given++;
	record_stream_stamp(stream, &record, message->time);
	record.kind = RECORD_HIT;
	record.site = slot->site;
	record.thread = &thread->identity;
	record.cpu = ring->first_cpu + message->cpu;
	record.flags = flags & HIT_AFTER_BREAK ? RECORD_AFTER_BREAK : 0;
	record.caller = NULL;
	record.stack_depth = 0;
	if (flags & (HIT_HAS_CALLER | HIT_HAS_STACK))
		origins_add_to_record(source->parts.origins, thread, flags, slot->inlined_at,
				      &record);
	stream->take(stream->context, &record, thread, message->destinations);
	return true;
}

/* `thread` may be NULL. */
static void set_name(struct live_thread *thread, const struct name_message *message)
{
	if (!thread)
		return;
	memset(thread->identity.name, 0, THREAD_NAME_SIZE);
	memcpy(thread->identity.name, message->name, strnlen(message->name, THREAD_NAME_SIZE - 1));
}

static void take_name(struct live_thread *thread, const struct name_message *message)
{
	thread->own_tid = message->own_tid;
	thread->has_shifts = true;
	thread->shifts = (struct clock_shifts){ message->monotonic_shift, message->boot_shift };
	set_name(thread, message);
}

static void take_firing(const struct hit_source *source, const struct trigger_message *message)
{
	const struct site *site = slot_of(source, &message->message)->site;
	const struct operand *key =
		site->is_keyed ? site_argument_operand(site, site->parsed.argument_count) : NULL;
	const struct trigger_firing firing = {
		.slot = message->trigger,
		.count = 1,
		.site = site,
		.span_id = key ? integer_extend(message->span_id, key->size, key->is_signed) : 0,
		.pid = message->message.pid,
		.tid = message->message.tid,
		.time = message->message.time,
		.duration = message->duration,
		.still_open = message->still_open,
	};

	source->parts.events->fired(source->parts.events->context, &firing);
}

/* Takes the ring's next message, of any kind. Returns false if it is invalid. */
static NEVER_INLINE bool take_any(struct hit_source *source, struct record_stream *stream,
				  const struct hit_ring *ring)
{
	static const size_t least_sizes[] = {
		[MESSAGE_THREAD_NAME] = sizeof(struct name_message),
		[MESSAGE_RENAME] = sizeof(struct name_message),
		[MESSAGE_TRIGGER] = sizeof(struct trigger_message),
		[MESSAGE_REQUEST] = sizeof(struct request_message),
		[MESSAGE_CALLER] = sizeof(struct message) + sizeof(uint64_t),
		[MESSAGE_REGISTERS] =
			sizeof(struct message) + SAVED_REGISTER_COUNT * sizeof(uint64_t),
		[MESSAGE_STACK] = sizeof(struct stack_message),
	};
	const void *bytes = ring->ring.message;
	const struct message *message = bytes;
	struct stack_copy *stack;

	if (message->kind < ARRAY_SIZE(least_sizes) &&
	    ring->ring.message_size < least_sizes[message->kind])
		return false;
	switch (message->kind) {
	case MESSAGE_HIT:
		return take_hit(source, stream, ring, message->flags, message->unreadable);
	case MESSAGE_THREAD_NAME:
		take_name(thread_of(source, message), bytes);
		return true;
	case MESSAGE_RENAME:
		set_name(live_threads_find(source->parts.threads, message->tid), bytes);
		return true;
	case MESSAGE_THREAD_EXIT:
		live_threads_end(source->parts.threads, message->tid);
		return true;
	case MESSAGE_TRIGGER:
		if (!has_known_site(source, message) ||
		    ((const struct trigger_message *)bytes)->trigger >= MAX_TRIGGERS)
			return false;
		take_firing(source, bytes);
		return true;
	case MESSAGE_REQUEST:
		source->parts.events->requested(source->parts.events->context, bytes);
		return true;
	case MESSAGE_CALLER:
		memcpy(&thread_of(source, message)->return_address, message + 1, sizeof(uint64_t));
		return true;
	case MESSAGE_REGISTERS:
		stack = &thread_of(source, message)->stack;
		memcpy(stack->registers, message + 1, sizeof(stack->registers));
		stack->bytes.length = 0;
		return true;
	case MESSAGE_STACK:
		stack_copy_add(&thread_of(source, message)->stack, bytes);
		return true;
	default:
		return false;
	}
}

/* `time` is set if a message is ready. */
static inline enum ring_state peek_ring(struct hit_source *source, struct ring *ring,
					uint64_t *time)
{
	for (int retries = 0;;) {
		const enum ring_state state = ring_peek(ring);

		if (LIKELY(state == RING_READY && ring->message_size >= sizeof(struct message))) {
			*time = ((const struct message *)ring->message)->time;
			return state;
		}
		if (state == RING_READY) {
			source->refused++;
			ring_skip(ring);
		} else if (state == RING_EMPTY || retries++ == BUSY_RETRIES) {
			return state;
		}
	}
}

/* Behind a half-written message may be a record of any time, so then nothing is complete. */
static struct source_head head_of(const struct hit_source *source, enum ring_state last_state)
{
	if (last_state == RING_BUSY)
		return (struct source_head){ .time = 0 };
	return source->ready.count ? (struct source_head){ source->ready.items[0].time, true }
				   : SOURCE_EMPTY;
}

static struct source_head peek(struct record_source *base)
{
	struct hit_source *source = (struct hit_source *)base;
	const struct hit_rings *rings = source->parts.rings;
	enum ring_state state = RING_EMPTY;
	uint64_t time = 0;

	source->ready.count = 0;
	for (size_t i = 0; state != RING_BUSY && i < rings->count; i++) {
		state = peek_ring(source, &rings->items[i].ring, &time);
		if (state == RING_READY)
			heap_add(&source->ready, time, &rings->items[i]);
	}
	return head_of(source, state);
}

static inline void take_message(struct hit_source *source, struct record_stream *stream,
				struct hit_ring *ring)
{
	const struct message *message = ring->ring.message;
	const bool is_usual = message->kind == MESSAGE_HIT && !(message->flags & ~HIT_HAS_TIMES) &&
			      !message->unreadable;

	if (UNLIKELY(!(LIKELY(is_usual)
			       ? take_hit(source, stream, ring, message->flags & HIT_HAS_TIMES, 0)
			       : take_any(source, stream, ring))))
		source->refused++;
	ring_skip(&ring->ring);
}

/* `next_other` is the time of the next message in any ring but the earliest. */
static struct source_head give(struct record_source *base, struct record_stream *stream,
			       uint64_t last)
{
	struct hit_source *source = (struct hit_source *)base;
	stream_heap *ready = &source->ready;
	struct hit_ring *earliest = ready->items[0].stream;
	uint64_t time = 0, next_other = heap_second_time(ready);

	for (;;) {
		enum ring_state state;

		take_message(source, stream, earliest);
		state = peek_ring(source, &earliest->ring, &time);
		if (LIKELY(state == RING_READY)) {
			if (time <= next_other && LIKELY(time <= last))
				continue;
			heap_update_first(ready, time);
		} else {
			heap_remove_first(ready);
		}
		if (UNLIKELY(state == RING_BUSY || next_other > last))
			return head_of(source, state);
		earliest = ready->items[0].stream;
		next_other = heap_second_time(ready);
	}
}

static void end_drain(struct record_source *base, struct record_stream *stream)
{
	struct hit_source *source = (struct hit_source *)base;
	const struct hit_source_parts *parts = &source->parts;
	const struct loss refused = { .count = source->refused, .cause = LOSS_INVALID_MESSAGE };

	for (size_t i = 0; i < parts->rings->count; i++)
		ring_release(&parts->rings->items[i].ring);
	hit_counts_report_losses(parts->counts, stream);
	/* An invalid message cannot be trusted to name its destinations, so all are told. */
	if (refused.count)
		record_stream_give_loss(stream, refused, parts->counts->destinations);
	source->refused = 0;
}

struct record_source *hit_source_new(const struct hit_source_parts *parts)
{
	struct hit_source *source = memory_zeroed(1, sizeof(*source));

	source->base = (struct record_source){ peek, give, end_drain };
	source->parts = *parts;
	return &source->base;
}

void hit_source_free(struct record_source *source)
{
	if (source)
		vector_free(&((struct hit_source *)source)->ready);
	free(source);
}
