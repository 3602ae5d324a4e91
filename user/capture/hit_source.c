#include "capture/hit_source.h"

/* How often to read again a message that another CPU is in the middle of writing. */
#define BUSY_RETRIES 2000
/* Every piece of a hit but the first repeats the arguments' words. */
#define CONTINUATION_OFFSET (WIRE_MAX_ARGUMENTS * sizeof(uint64_t))

enum joining {
	PIECE_INVALID,
	PIECE_KEPT, /* more is to come */
	PIECE_COMPLETES_HIT,
};

static const struct site_slot *find_site(const struct hit_decoder *decoder,
					 const struct message *message)
{
	const struct slots *slots = decoder->slots;

	return message->site < slots->sites.count ? &slots->sites.items[message->site] : NULL;
}

static inline struct live_thread *thread_of(const struct hit_decoder *decoder,
					    const struct message *message)
{
	return live_threads_get(decoder->threads, message->pid, message->tid);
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

/* `size` is that of the body, which follows the message. Returns false if the hit is invalid. */
static inline bool take_hit(struct hit_source *source, struct record_stream *stream,
			    const struct message *message, size_t size)
{
	struct hit_decoder *decoder = source->decoder;
	const struct site_slot *slot = find_site(decoder, message);
	const char *body = (const char *)(message + 1);
	struct live_thread *thread;
	struct record record;

	if (UNLIKELY(!slot))
		return false;
	thread = thread_of(decoder, message);
	if (UNLIKELY(message->flags & (HIT_CONTINUES | HIT_IS_CONTINUATION))) {
		const enum joining joining = join_piece(&thread->pieces, message, size);

		if (joining != PIECE_COMPLETES_HIT)
			return joining == PIECE_KEPT;
		body = thread->pieces.data;
		size = thread->pieces.length;
	}
	record.payload = decoder->payload;
	record.payload_size = UNLIKELY(message->unreadable)
				      ? 0
				      : packing_apply(&slot->packing, body, size, decoder->payload);
	if (UNLIKELY(!record.payload_size)) {
		if ((message->destinations & TO_ANY_WITH_ARGUMENTS) &&
		    size < slot->site->argument_count * sizeof(uint64_t))
			return false;
		record.payload_size = packing_apply_general(slot->site, message->unreadable, body,
							    size, decoder->payload);
	}
	slot->counts->given++;
	record_stream_stamp(stream, &record, message->time);
	record.kind = RECORD_HIT;
	record.site = slot->site;
	record.thread = &thread->identity;
	record.cpu = source->cpu;
	record.flags = message->flags & HIT_AFTER_BREAK ? RECORD_AFTER_BREAK : 0;
	record.caller = NULL;
	record.stack_depth = 0;
	if (UNLIKELY(message->flags & (HIT_HAS_CALLER | HIT_HAS_STACK)))
		origins_add_to_record(decoder->origins, thread, message->flags, slot->inlined_at,
				      &record);
	stream->take(stream->context, &record, thread, message->destinations);
	return true;
}

static void take_name(struct live_thread *thread, const struct name_message *message)
{
	char *name = thread->identity.name;

	thread->has_shifts = true;
	thread->shifts = (struct clock_shifts){ message->monotonic_shift, message->boot_shift };
	memset(name, 0, THREAD_NAME_SIZE);
	memcpy(name, message->name, strnlen(message->name, THREAD_NAME_SIZE - 1));
}

static bool take_firing(const struct hit_decoder *decoder, const struct trigger_message *message)
{
	const struct site_slot *slot = find_site(decoder, &message->message);

	if (!slot || message->trigger >= MAX_TRIGGERS)
		return false;
	decoder->events->fired(decoder->events->context, &(struct trigger_firing){
								 .slot = message->trigger,
								 .count = 1,
								 .site = slot->site,
								 .pid = message->message.pid,
								 .tid = message->message.tid,
								 .duration = message->duration,
								 .still_open = message->still_open,
							 });
	return true;
}

/* Any message but a hit. `size` includes the header. Returns false if it is invalid. */
static NEVER_INLINE bool take_other(const struct hit_decoder *decoder, const void *bytes,
				    size_t size)
{
	static const size_t least_sizes[] = {
		[MESSAGE_THREAD_NAME] = sizeof(struct name_message),
		[MESSAGE_TRIGGER] = sizeof(struct trigger_message),
		[MESSAGE_REQUEST] = sizeof(struct request_message),
		[MESSAGE_CALLER] = sizeof(struct message) + sizeof(uint64_t),
		[MESSAGE_REGISTERS] =
			sizeof(struct message) + SAVED_REGISTER_COUNT * sizeof(uint64_t),
		[MESSAGE_STACK] = sizeof(struct stack_message),
	};
	const struct message *message = bytes;
	struct stack_copy *stack;

	if (message->kind < ARRAY_SIZE(least_sizes) && size < least_sizes[message->kind])
		return false;
	switch (message->kind) {
	case MESSAGE_THREAD_NAME:
		take_name(thread_of(decoder, message), bytes);
		return true;
	case MESSAGE_THREAD_EXIT:
		live_threads_end(decoder->threads, message->tid);
		return true;
	case MESSAGE_TRIGGER:
		return take_firing(decoder, bytes);
	case MESSAGE_REQUEST:
		decoder->events->requested(decoder->events->context, bytes);
		return true;
	case MESSAGE_CALLER:
		memcpy(&thread_of(decoder, message)->return_address, message + 1, sizeof(uint64_t));
		return true;
	case MESSAGE_REGISTERS:
		stack = &thread_of(decoder, message)->stack;
		memcpy(stack->registers, message + 1, sizeof(stack->registers));
		stack->bytes.length = 0;
		return true;
	case MESSAGE_STACK:
		stack_copy_add(&thread_of(decoder, message)->stack, bytes);
		return true;
	default:
		return false;
	}
}

static NEVER_INLINE struct source_head peek(struct record_source *base)
{
	struct ring *ring = &((struct hit_source *)base)->ring;
	enum ring_state state = ring_peek(ring);

	for (int i = 0; state == RING_BUSY && i < BUSY_RETRIES; i++)
		state = ring_peek(ring);
	if (state == RING_EMPTY)
		return SOURCE_EMPTY;
	/*
	 * Behind a half-written message may be a record of any time, so nothing is known to be
	 * complete. A message that is too short to have a time goes first, to be refused.
	 */
	if (state == RING_BUSY || ring->message_size < sizeof(struct message))
		return (struct source_head){ .time = 0, .has_record = state == RING_READY };
	return (struct source_head){ ((const struct message *)ring->message)->time, true };
}

static struct source_head give(struct record_source *base, struct record_stream *stream,
			       uint64_t last)
{
	struct hit_source *source = (struct hit_source *)base;
	struct ring *ring = &source->ring;
	const struct message *message = ring->message;

	if (UNLIKELY(ring->message_size < sizeof(*message))) {
		source->refused++;
		ring_skip(ring);
		return peek(base);
	}
	do {
		const size_t size = ring->message_size;

		if (UNLIKELY(!(LIKELY(message->kind == MESSAGE_HIT)
				       ? take_hit(source, stream, message, size - sizeof(*message))
				       : take_other(source->decoder, message, size))))
			source->refused++;
		ring_skip(ring);
		if (UNLIKELY(ring_peek(ring) != RING_READY ||
			     ring->message_size < sizeof(*message)))
			return peek(base);
		message = ring->message;
	} while (message->time <= last);
	return (struct source_head){ message->time, true };
}

/* An invalid message cannot be trusted to say where it was going, so every destination is told. */
static void end_drain(struct record_source *base, struct record_stream *stream)
{
	struct hit_source *source = (struct hit_source *)base;
	const struct loss loss = { .count = source->refused, .cause = LOSS_INVALID_MESSAGE };

	ring_release(&source->ring);
	source->refused = 0;
	if (loss.count)
		record_stream_give_loss(stream, loss, source->decoder->slots->counts->destinations);
}

void hit_source_init(struct hit_source *source, struct hit_decoder *decoder, uint32_t cpu)
{
	*source = (struct hit_source){ { peek, give, end_drain }, .decoder = decoder, .cpu = cpu };
}
