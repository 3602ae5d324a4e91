#include "trace/codec.h"

void codec_reset(struct codec *codec)
{
	codec->has_clock = false;
	if (codec->origin)
		codec->origin->is_pending = false;
	memset(codec->threads, 0, codec->thread_count * sizeof(*codec->threads));
}

size_t entry_begin(struct buffer *out, enum entry_kind kind)
{
	wire_add_number(out, kind);
	return out->length;
}

static void encode_clock(struct codec *codec, const struct record *record, struct buffer *out)
{
	const size_t start = entry_begin(out, ENTRY_CLOCK);

	wire_add_number(out, record->time);
	wire_add_number(out, zigzag_encode(record->wall_offset));
	wire_prefix_size(out, start);
	codec->has_clock = true;
	codec->time = record->time;
	codec->wall_offset = record->wall_offset;
}

static void encode_thread(struct codec *codec, uint32_t slot, const struct thread *thread,
			  struct buffer *out)
{
	const size_t start = entry_begin(out, ENTRY_THREAD);

	wire_add_number(out, slot);
	wire_add_number(out, thread->pid);
	wire_add_number(out, thread->tid);
	wire_add_string(out, thread->name);
	wire_prefix_size(out, start);
	codec->threads[slot] = *thread;
}

static void encode_loss(const struct loss *loss, struct buffer *out)
{
	const size_t start = entry_begin(out, ENTRY_LOSS);

	wire_add_number(out, loss->count);
	wire_add_number(out, loss->gap);
	wire_add_number(out, loss->pid);
	wire_add_string(out, loss->cause);
	wire_prefix_size(out, start);
}

static void encode_origin(const struct record *record, struct buffer *out)
{
	const size_t start = entry_begin(out, ENTRY_ORIGIN);

	wire_add_number(out, record->caller ? record->caller->index + 1 : 0);
	wire_add_number(out, record->stack_depth);
	for (size_t i = 0; i < record->stack_depth; i++)
		wire_add_number(out, record->stack[i]->index);
	wire_prefix_size(out, start);
}

void codec_encode(struct codec *codec, const struct record *record, struct buffer *out)
{
	uint32_t slot;

	if (!record->site || !codec_knows_clock(codec, record))
		encode_clock(codec, record, out);
	if (!record->site) {
		encode_loss(&record->loss, out);
		return;
	}
	slot = codec_slot(codec, record->thread);
	if (memcmp(&codec->threads[slot], record->thread, sizeof(*record->thread)) != 0)
		encode_thread(codec, slot, record->thread, out);
	if (record_has_origin(record))
		encode_origin(record, out);
	codec_add_hit(codec, record, slot, out);
}

static void copy_text(struct cursor *fields, char *text, size_t size)
{
	const struct cursor bytes = cursor_bytes(fields);

	memset(text, 0, size);
	memcpy(text, bytes.next, cursor_left(&bytes) < size ? cursor_left(&bytes) : size - 1);
}

static struct thread *decode_slot(const struct codec *codec, struct cursor *fields)
{
	const uint64_t slot = cursor_number(fields);

	fields->failed |= slot >= codec->thread_count;
	return &codec->threads[slot & (codec->thread_count - 1)];
}

static void decode_hit(struct codec *codec, struct cursor *stream, struct record *record)
{
	struct cursor payload;
	uint64_t place;

	codec->time += cursor_number(stream);
	record->thread = decode_slot(codec, stream);
	place = cursor_number(stream);
	record->cpu = place >> CODEC_FLAG_BITS;
	record->flags = place & ((1 << CODEC_FLAG_BITS) - 1);
	payload = cursor_bytes(stream);
	record->payload = (const char *)payload.next;
	record->payload_size = cursor_left(&payload);
	record->caller = NULL;
	record->stack = NULL;
	record->stack_depth = 0;
	if (codec->origin && codec->origin->is_pending) {
		codec->origin->is_pending = false;
		record->caller = codec->origin->caller;
		record->stack = codec->origin->stack.items;
		record->stack_depth = codec->origin->stack.count;
	}
}

static const struct frame *known_frame(const struct origin *origin, uint64_t index)
{
	return index < MAX_FRAMES ? frame_at(origin->known, origin->first + index) : NULL;
}

/* A stack ends before a frame that has no definition. */
static void decode_origin(struct origin *origin, struct cursor *fields)
{
	origin->is_pending = true;
	origin->caller = known_frame(origin, cursor_number(fields) - 1);
	origin->stack.count = 0;
	for (uint64_t depth = cursor_number(fields);
	     origin->stack.count < depth && origin->stack.count < MAX_STACK_DEPTH;) {
		const struct frame *frame = known_frame(origin, cursor_number(fields));

		if (!frame || fields->failed)
			return;
		vector_push(&origin->stack, frame);
	}
}

static void decode_fields(struct codec *codec, struct entry *entry, struct record *record)
{
	struct cursor *fields = &entry->fields;

	if (entry->kind == ENTRY_CLOCK) {
		codec->time = cursor_number(fields);
		codec->wall_offset = zigzag_decode(cursor_number(fields));
	} else if (entry->kind == ENTRY_THREAD) {
		struct thread *thread = decode_slot(codec, fields);

		thread->pid = cursor_number(fields);
		thread->tid = cursor_number(fields);
		copy_text(fields, thread->name, sizeof(thread->name));
	} else if (entry->kind == ENTRY_ORIGIN && codec->origin) {
		decode_origin(codec->origin, fields);
	} else if (entry->kind == ENTRY_LOSS) {
		*record = (struct record){ .kind = RECORD_LOSS,
					   .loss = { .count = cursor_number(fields),
						     .cause = codec->cause } };
		record->loss.gap = cursor_number(fields);
		record->loss.pid = cursor_number(fields);
		copy_text(fields, codec->cause, sizeof(codec->cause));
	}
}

bool codec_decode(struct codec *codec, struct cursor *stream, struct entry *entry,
		  struct record *record)
{
	do {
		if (!cursor_left(stream) || stream->failed)
			return false;
		entry->kind = cursor_number(stream);
		if (entry->kind >= ENTRY_FIRST_HIT) {
			record->kind = RECORD_HIT;
			decode_hit(codec, stream, record);
		} else {
			entry->fields = cursor_bytes(stream);
			decode_fields(codec, entry, record);
			stream->failed |= entry->fields.failed;
		}
	} while (entry->kind == ENTRY_CLOCK || entry->kind == ENTRY_THREAD ||
		 entry->kind == ENTRY_ORIGIN);
	record->time = codec->time;
	record->wall_offset = codec->wall_offset;
	return !stream->failed;
}
