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

void thread_encode(const struct thread *thread, struct buffer *out)
{
	wire_add_number(out, thread->pid);
	wire_add_number(out, thread->tid);
	wire_add_string(out, thread->name);
}

uint32_t codec_encode_thread(struct codec *codec, const struct thread *thread, struct buffer *out)
{
	const uint32_t slot = codec_slot(codec, thread);
	size_t start;

	if (memcmp(&codec->threads[slot], thread, offsetof(struct thread, times)) == 0)
		return slot;
	start = entry_begin(out, ENTRY_THREAD);
	wire_add_number(out, slot);
	thread_encode(thread, out);
	wire_prefix_size(out, start);
	codec->threads[slot] = *thread;
	codec->threads[slot].times = (struct thread_times){ 0 };
	return slot;
}

void times_encode(const struct thread_times *times, struct buffer *out)
{
	wire_add_number(out, times->since);
	wire_add_number(out, times->runnable);
	wire_add_number(out, times->blocked);
}

/* It stores what to add to each, which wraps for one that went down. */
void codec_encode_times(struct codec *codec, const struct thread *thread, struct buffer *out)
{
	const uint32_t slot = codec_slot(codec, thread);
	struct thread_times *known = &codec->threads[slot].times;
	const struct thread_times *times = &thread->times;
	size_t start;

	if (memcmp(known, times, sizeof(*times)) == 0)
		return;
	start = entry_begin(out, ENTRY_TIMES);
	wire_add_number(out, slot);
	times_encode(&(struct thread_times){ times->since - known->since,
					     times->runnable - known->runnable,
					     times->blocked - known->blocked },
		     out);
	wire_prefix_size(out, start);
	*known = *times;
}

void stack_encode(const struct record *record, struct buffer *out)
{
	wire_add_number(out, record->stack_depth);
	for (size_t i = 0; i < record->stack_depth; i++)
		wire_add_number(out, record->stack[i]->index);
}

void codec_encode_origin(const struct record *record, struct buffer *out)
{
	const size_t start = entry_begin(out, ENTRY_ORIGIN);

	wire_add_number(out, record->caller ? record->caller->index + 1 : 0);
	stack_encode(record, out);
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

void stack_decode(struct origin *origin, struct cursor *fields)
{
	origin->stack.count = 0;
	for (uint64_t depth = cursor_number(fields);
	     origin->stack.count < depth && origin->stack.count < MAX_STACK_DEPTH;) {
		const struct frame *frame = known_frame(origin, cursor_number(fields));

		if (!frame || fields->failed)
			return;
		vector_push(&origin->stack, frame);
	}
}

static void decode_origin(struct origin *origin, struct cursor *fields)
{
	origin->is_pending = true;
	origin->caller = known_frame(origin, cursor_number(fields) - 1);
	stack_decode(origin, fields);
}

struct thread thread_decode(struct cursor *fields)
{
	struct thread thread = { .pid = cursor_number(fields) };

	thread.tid = cursor_number(fields);
	copy_text(fields, thread.name, sizeof(thread.name));
	return thread;
}

static void decode_thread(const struct codec *codec, struct cursor *fields)
{
	struct thread *slot = codec_decode_slot(codec, fields);

	*slot = thread_decode(fields);
}

struct thread_times times_decode(struct cursor *fields)
{
	struct thread_times times = { .since = cursor_number(fields) };

	times.runnable = cursor_number(fields);
	times.blocked = cursor_number(fields);
	return times;
}

static void decode_times(const struct codec *codec, struct cursor *fields)
{
	struct thread_times *times = &codec_decode_slot(codec, fields)->times;
	const struct thread_times more = times_decode(fields);

	times->since += more.since;
	times->runnable += more.runnable;
	times->blocked += more.blocked;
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
	case ENTRY_TIMES:
		decode_times(codec, &entry->fields);
		return true;
	case ENTRY_ORIGIN:
		decode_origin(codec->origin, &entry->fields);
		return true;
	default:
		return false;
	}
}
