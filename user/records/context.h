/*
 * What records share with the entries before them in a stream: the clock, the threads, and the next
 * hit's caller and stack. The encoder and the decoder each keep a copy.
 */
#pragma once

#include "records/activity.h"
#include "records/entry.h"
#include "records/frames.h"

#define CODEC_MAX_THREADS 256
#define CODEC_TEXT_SIZE 128

/* Where a decoder keeps a record's frames and activity. Set `known`, and free `stack` later. */
struct origin {
	const frame_vector *known;
	size_t first; /* where in `known` the stream's frame 0 is */
	bool is_pending;
	const struct frame *caller;
	frame_vector stack;
	struct activity activity;
};

struct codec {
	bool has_clock;
	uint64_t time;
	int64_t wall_offset;
	struct thread *threads;     /* borrowed; by slot */
	uint32_t thread_count;      /* a power of two */
	char text[CODEC_TEXT_SIZE]; /* a string of the record that was last decoded */
	struct origin *origin;      /* borrowed; only for decoding */
};

/* A stream can be decoded from any point at which its encoder was reset. */
void codec_reset(struct codec *codec);

void codec_encode_clock(struct codec *codec, const struct record *record, struct buffer *out);
/* Adds an entry only if another thread is in its slot. Returns the slot. */
uint32_t codec_encode_thread(struct codec *codec, const struct thread *thread, struct buffer *out);
/* Follows that. Adds an entry only if the thread's times have changed. */
void codec_encode_times(struct codec *codec, const struct thread *thread, struct buffer *out);
void codec_encode_origin(const struct record *record, struct buffer *out);
/* Takes in an entry that those four wrote. Returns false for any other. */
bool codec_decode_context(struct codec *codec, struct entry *entry);
/* Reads a string into the codec's `text`, cut to fit. */
const char *codec_decode_text(struct codec *codec, struct cursor *fields);

/* These are fields of several kinds of entry. A thread's leave out its times. */
void thread_encode(const struct thread *thread, struct buffer *out);
struct thread thread_decode(struct cursor *fields);
void times_encode(const struct thread_times *times, struct buffer *out);
struct thread_times times_decode(struct cursor *fields);
void stack_encode(const struct record *record, struct buffer *out);
/* Into the origin's `stack`. It ends before a frame that has no definition. */
void stack_decode(struct origin *origin, struct cursor *fields);

/* Whether the record's time can be stored as a step from the last. */
static inline bool codec_knows_clock(const struct codec *codec, const struct record *record)
{
	return codec->has_clock && record->time >= codec->time &&
	       record->wall_offset == codec->wall_offset;
}

static inline uint32_t codec_slot(const struct codec *codec, const struct thread *thread)
{
	return thread->tid & (codec->thread_count - 1);
}

static inline struct thread *codec_decode_slot(const struct codec *codec, struct cursor *fields)
{
	const uint64_t slot = cursor_number(fields);

	fields->failed |= slot >= codec->thread_count;
	return &codec->threads[slot & (codec->thread_count - 1)];
}
