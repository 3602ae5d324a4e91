/*
 * The entries that trace chunks and history blocks are made of (docs/trace-format.md). A stream
 * can be decoded from any point at which its encoder was reset.
 */
#pragma once

#include "trace/frames.h"

enum entry_kind {
	ENTRY_CLOCK = 1,
	ENTRY_THREAD = 2,
	ENTRY_SITE = 3,
	ENTRY_LOSS = 4,
	ENTRY_SESSION = 5,
	ENTRY_PROCESS = 6,
	ENTRY_COUNT = 7,
	ENTRY_OPEN_SPAN = 8,
	ENTRY_SUMMARY = 9,
	ENTRY_FRAME = 11,
	ENTRY_ORIGIN = 12,    /* the caller and the stack of the next hit */
	ENTRY_FIRST_HIT = 32, /* a hit's kind is this plus its site's index */
};

#define CODEC_MAX_THREADS 256
#define CODEC_FLAG_BITS 2
#define CODEC_HIT_FIELDS 5

/* Where a decoder keeps the frames of a hit. Set `known`, and free `stack` afterwards. */
struct origin {
	const frame_vector *known;
	size_t first; /* where in `known` the stream's frame 0 is */
	bool is_pending;
	const struct frame *caller;
	frame_vector stack;
};

/* What a stream has said so far, on either side. */
struct codec {
	bool has_clock;
	uint64_t time;
	int64_t wall_offset;
	struct thread *threads; /* borrowed */
	uint32_t thread_count;  /* a power of two */
	char cause[128];        /* of the loss that was last decoded */
	struct origin *origin;  /* borrowed; without it, decoded hits have no caller or stack */
};

void codec_reset(struct codec *codec);
void codec_encode(struct codec *codec, const struct record *record, struct buffer *out);

/* An entry's fields go between this and wire_prefix_size. */
size_t entry_begin(struct buffer *out, enum entry_kind kind);

struct entry {
	uint64_t kind;
	struct cursor fields; /* for any kind but a hit */
};

static inline bool entry_is_record(const struct entry *entry)
{
	return entry->kind >= ENTRY_FIRST_HIT || entry->kind == ENTRY_LOSS;
}

/*
 * Reads up to the next entry that is not a clock, a thread or an origin. For a record it fills in
 * all but the site. Returns false at the end, or at damage, which leaves `stream` failed.
 */
bool codec_decode(struct codec *codec, struct cursor *stream, struct entry *entry,
		  struct record *record);

/*
 * The rest of the encoder is here so that it can be inlined. Nearly every hit needs no entry before
 * its own, and a caller that knows so can store it directly.
 */

static inline bool codec_knows_clock(const struct codec *codec, const struct record *record)
{
	return codec->has_clock && record->time >= codec->time &&
	       record->wall_offset == codec->wall_offset;
}

static inline uint32_t codec_slot(const struct codec *codec, const struct thread *thread)
{
	return thread->tid & (codec->thread_count - 1);
}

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
	if (LIKELY((slot | place | size) < 0x80)) {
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
