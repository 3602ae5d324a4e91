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

/* Where a decoder keeps the frames of a hit. Set `known`, and free `stack` afterwards. */
struct origin {
	const frame_vector *known;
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

/* An entry's fields go between these two calls. */
size_t entry_begin(struct buffer *out, enum entry_kind kind);
void entry_end(struct buffer *out, size_t start);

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
