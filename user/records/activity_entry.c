#include "records/activity_entry.h"

/* A reader of an earlier version skips the entry, so it leaves the codec's time as it was. */
void activity_encode(struct codec *codec, const struct record *record, enum entry_kind entry,
		     struct buffer *out)
{
	const struct activity *activity = record->activity;
	uint32_t slot;
	size_t start;

	if (!codec_knows_clock(codec, record))
		codec_encode_clock(codec, record, out);
	slot = codec_encode_thread(codec, record->thread, out);
	start = entry_begin(out, entry);
	wire_add_number(out, record->time - codec->time);
	wire_add_number(out, slot);
	wire_add_number(out, activity->cause);
	wire_add_number(out, activity->ago);
	wire_add_number(out, activity->duration);
	wire_add_number(out, activity->between);
	wire_add_number(out, activity->count);
	wire_add_number(out, activity->ran);
	wire_add_terminated(out, activity->call);
	wire_add_terminated(out, activity->detail);
	wire_add_terminated(out, activity->no_stack);
	wire_add_number(out, activity->has_address);
	wire_add_number(out, activity->address);
	thread_encode(&activity->by, out);
	thread_encode(&activity->holder, out);
	times_encode(&activity->times, out);
	stack_encode(record, out);
	if (activity->by_others)
		wire_add_number(out, activity->by_others);
	wire_prefix_size(out, start);
}

void activity_decode(struct codec *codec, struct cursor *fields, struct record *record)
{
	struct activity *activity = &codec->origin->activity;
	uint64_t cause;

	record->time += cursor_number(fields);
	record->thread = codec_decode_slot(codec, fields);
	cause = cursor_number(fields);
	activity->cause = cause < CAUSE_COUNT ? cause : CAUSE_OTHER;
	activity->ago = cursor_number(fields);
	activity->duration = cursor_number(fields);
	activity->between = cursor_number(fields);
	activity->count = cursor_number(fields);
	activity->ran = cursor_number(fields);
	activity->call = cursor_optional_terminated(fields);
	activity->detail = cursor_optional_terminated(fields);
	activity->no_stack = cursor_optional_terminated(fields);
	activity->has_address = cursor_number(fields);
	activity->address = cursor_number(fields);
	activity->by = thread_decode(fields);
	activity->holder = thread_decode(fields);
	activity->times = times_decode(fields);
	stack_decode(codec->origin, fields);
	activity->by_others = cursor_left(fields) ? cursor_number(fields) : 0;
	codec->origin->is_pending = false;
	record->activity = activity;
	record->stack = codec->origin->stack.items;
	record->stack_depth = codec->origin->stack.count;
}
