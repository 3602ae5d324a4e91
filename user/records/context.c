#include "records/context.h"

void codec_reset(struct codec *codec)
{
	codec->has_clock = false;
	if (codec->origin)
		codec->origin->is_pending = false;
	memset(codec->threads, 0, codec->thread_count * sizeof(*codec->threads));
}

void codec_encode_clock(struct codec *codec, const struct record *record, struct buffer *out)
{
	const size_t start = entry_begin(out, ENTRY_CLOCK);

	wire_add_number(out, record->time);
	wire_add_number(out, zigzag_encode(record->wall_offset));
	wire_prefix_size(out, start);
	codec->has_clock = true;
	codec->time = record->time;
	codec->wall_offset = record->wall_offset;
}

uint32_t codec_encode_thread(struct codec *codec, const struct thread *thread, struct buffer *out)
{
	const uint32_t slot = codec_slot(codec, thread);
	size_t start;

	if (memcmp(&codec->threads[slot], thread, sizeof(*thread)) == 0)
		return slot;
	start = entry_begin(out, ENTRY_THREAD);
	wire_add_number(out, slot);
	wire_add_number(out, thread->pid);
	wire_add_number(out, thread->tid);
	wire_add_string(out, thread->name);
	wire_prefix_size(out, start);
	codec->threads[slot] = *thread;
	return slot;
}

void codec_encode_origin(const struct record *record, struct buffer *out)
{
	const size_t start = entry_begin(out, ENTRY_ORIGIN);

	wire_add_number(out, record->caller ? record->caller->index + 1 : 0);
	wire_add_number(out, record->stack_depth);
	for (size_t i = 0; i < record->stack_depth; i++)
		wire_add_number(out, record->stack[i]->index);
	wire_prefix_size(out, start);
}

static void copy_text(struct cursor *fields, char *text, size_t size)
{
	const struct cursor bytes = cursor_bytes(fields);

	memset(text, 0, size);
	memcpy(text, bytes.next, cursor_left(&bytes) < size ? cursor_left(&bytes) : size - 1);
}

const char *codec_decode_text(struct codec *codec, struct cursor *fields)
{
	copy_text(fields, codec->text, sizeof(codec->text));
	return codec->text;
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

static void decode_thread(const struct codec *codec, struct cursor *fields)
{
	struct thread *thread = codec_decode_slot(codec, fields);

	thread->pid = cursor_number(fields);
	thread->tid = cursor_number(fields);
	copy_text(fields, thread->name, sizeof(thread->name));
}

bool codec_decode_context(struct codec *codec, struct entry *entry)
{
	switch (entry->kind) {
	case ENTRY_CLOCK:
		codec->time = cursor_number(&entry->fields);
		codec->wall_offset = zigzag_decode(cursor_number(&entry->fields));
		return true;
	case ENTRY_THREAD:
		decode_thread(codec, &entry->fields);
		return true;
	case ENTRY_ORIGIN:
		if (codec->origin)
			decode_origin(codec->origin, &entry->fields);
		return true;
	default:
		return false;
	}
}
