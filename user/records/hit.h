/* RECORD_HIT: how it is stored and shown. See struct record_type. */
#pragma once

#include "records/context.h"
#include "records/layout.h"
#include "util/json.h"

/* A hit's entry is five numbers and its payload. One number is its CPU above its flags. */
#define CODEC_HIT_FIELDS 5
#define CODEC_FLAG_BITS 2
/* A number below this is stored as one byte. */
#define CODEC_ONE_BYTE 0x80

void hit_encode(struct codec *codec, const struct record *hit, enum entry_kind entry,
		struct buffer *out);
void hit_add_text(struct line_layout *layout, const struct record *hit, struct buffer *out);
void hit_add_json(struct json *json, const struct record *hit, struct buffer *scratch);

/* A hit's entry has no size, so this reads from the stream itself. */
static inline void hit_decode(struct codec *codec, struct cursor *stream, struct record *record)
{
	struct cursor payload;
	uint64_t place;

	codec->time += cursor_number(stream);
	record->thread = codec_decode_slot(codec, stream);
	place = cursor_number(stream);
	record->cpu = place >> CODEC_FLAG_BITS;
	record->flags = place & ((1 << CODEC_FLAG_BITS) - 1);
	payload = cursor_bytes(stream);
	record->payload = (const char *)payload.next;
	record->payload_size = cursor_left(&payload);
	record->caller = NULL;
	record->stack = NULL;
	record->stack_depth = 0;
	if (codec->origin->is_pending) {
		codec->origin->is_pending = false;
		record->caller = codec->origin->caller;
		record->stack = codec->origin->stack.items;
		record->stack_depth = codec->origin->stack.count;
	}
}

/*
 * The rest is the fast path of hit_encode, here so that it can be inlined. Nearly every hit needs
 * no entry before its own, and a caller that has checked that can store it directly.
 */

/* Whether a hit needs no entry before its own. `known` is the thread that is in its slot. */
static inline bool codec_is_ready_for(const struct codec *codec, const struct record *hit,
				      const struct thread *known)
{
	return !record_has_origin(hit) && codec_knows_clock(codec, hit) &&
	       memcmp(known, hit->thread, sizeof(*known)) == 0;
}

static inline size_t codec_hit_bound(const struct record *hit)
{
	return CODEC_HIT_FIELDS * VARINT_MAX_SIZE + hit->payload_size;
}

/* For the usual sizes, a call to memcpy would cost more than the copy. */
static inline char *codec_store_payload(char *out, const char *payload, size_t size)
{
	const size_t word = sizeof(uint64_t);

	if (size >= word && size <= 2 * word) {
		memcpy(out, payload, word);
		memcpy(out + size - word, payload + size - word, word);
	} else if (size) {
		memcpy(out, payload, size);
	}
	return out + size;
}

/* Writes only the hit's own entry, in room for its bound. Returns the end of it. */
static ALWAYS_INLINE char *codec_store_hit(struct codec *codec, const struct record *hit,
					   uint32_t slot, char *out)
{
	const uint64_t kind = ENTRY_FIRST_HIT + hit->site->index, elapsed = hit->time - codec->time,
		       place = (uint64_t)hit->cpu << CODEC_FLAG_BITS | hit->flags,
		       size = hit->payload_size;

	codec->time = hit->time;
	out = varint_store(varint_store(out, kind), elapsed);
	if (LIKELY((slot | place | size) < CODEC_ONE_BYTE)) {
		*out++ = (char)slot;
		*out++ = (char)place;
		*out++ = (char)size;
	} else {
		out = varint_store(varint_store(varint_store(out, slot), place), size);
	}
	return codec_store_payload(out, hit->payload, size);
}

static ALWAYS_INLINE void codec_add_hit(struct codec *codec, const struct record *hit,
					uint32_t slot, struct buffer *out)
{
	const char *end =
		codec_store_hit(codec, hit, slot, buffer_reserve(out, codec_hit_bound(hit)));

	out->length = end - out->data;
}
