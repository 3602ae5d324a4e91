/* A record, as every source gives it and every sink takes it. */
#pragma once

#include <tracenote/activity_wire.h>

#include "catalog/catalog.h"
#include "template/format.h"
#include "util/varint.h"

#define MAX_PAYLOAD_SIZE \
	(VARINT_MAX_SIZE + TEMPLATE_MAX_ARGUMENTS * (VARINT_MAX_SIZE + STRING_MAX_LENGTH))

struct thread {
	uint32_t pid;
	uint32_t tid;
	char name[THREAD_NAME_SIZE];
	struct thread_times times; /* exact at a span's entry or exit, if waits are recorded */
};

/* Each has a row in records/kinds.c. A consumer skips the kinds that it has no use for. */
enum record_kind {
	RECORD_HIT = 0, /* of a site; a record is one unless it says otherwise */
	RECORD_LOSS,
	RECORD_KERNEL_LOSS,
	RECORD_WAIT,
	RECORD_SAMPLE,
	RECORD_STATE, /* of a thread, as a snap was taken or its process crashed */
	RECORD_CRASH,
	RECORD_KIND_COUNT
};

/* Stored in trace files. */
enum record_flags {
	RECORD_MINIMAL = 1,     /* the arguments were not recorded, but any span's id was */
	RECORD_AFTER_BREAK = 2, /* its thread was suspended, or lost a hit, since its last record */
};

/* Only with this cause is the next hit of each affected thread marked RECORD_AFTER_BREAK. */
#define LOSS_RING_FULL "ring full"

/* Hits that were not recorded, or a gap: a time in which hits could not be seen or counted. */
struct loss {
	uint64_t count;
	uint64_t gap; /* how long before the record's time the process was unwatched */
	uint32_t pid; /* 0 if it could be any */
	const char *cause;
	bool is_overwritten; /* never stored: the history counts them as that, and not as lost */
	enum kernel_source source; /* for a RECORD_KERNEL_LOSS, whose `count` is not of hits */
};

/* A place in a program's code. Any string may be NULL, and `line` 0, where it is not known. */
struct frame {
	const char *function;
	const char *file;
	const char *object; /* the path of the program or library */
	uint64_t offset;    /* the address in the object, as its symbols count */
	uint32_t line;
	uint32_t index; /* in its table (records/frames.h) */
};

/*
 * What it points to lasts until its source gives the next record, but each frame from a trace
 * reader lasts until the reader is closed.
 */
struct record {
	uint64_t time;           /* monotonic */
	int64_t wall_offset;     /* to wall-clock time */
	const struct site *site; /* of a hit */
	struct loss loss;
	const struct thread *thread;
	uint32_t cpu;
	uint32_t flags;
	const char *payload; /* the arguments, packed */
	size_t payload_size;
	const struct frame *caller;       /* where a span's function was called from, or NULL */
	const struct frame *const *stack; /* innermost first */
	size_t stack_depth;
	enum record_kind kind;
	const struct activity *activity;
};

/* The destination of kernel records. It is no tracepoint's, and so is not in enum destination. */
#define TO_KERNEL (TO_ANY + 1)

static inline bool record_is_loss(const struct record *record)
{
	return record->kind == RECORD_LOSS || record->kind == RECORD_KERNEL_LOSS;
}

/* These are made for a snap, and are counted in no totals. */
static inline bool record_is_thread_state(const struct record *record)
{
	return record->kind == RECORD_STATE || record->kind == RECORD_CRASH;
}

/* Whether `activity` is set (records/activity.h). */
static inline bool record_has_activity(const struct record *record)
{
	return record->kind == RECORD_WAIT || record->kind == RECORD_SAMPLE ||
	       record_is_thread_state(record);
}

/* Every kind but a hit and a loss of hits. Readers get these only if they ask for them. */
static inline bool record_is_kernel(const struct record *record)
{
	return record->kind != RECORD_HIT && record->kind != RECORD_LOSS;
}

struct sink {
	void (*take)(struct sink *sink, const struct record *record);
	/* These two may be NULL. A live thread has exited; there are no more records for now. */
	void (*end_thread)(struct sink *sink, const struct thread *thread);
	void (*flush)(struct sink *sink);
};

static inline uint64_t record_wall_time(const struct record *record)
{
	return record->time + (uint64_t)record->wall_offset;
}

static inline bool record_has_origin(const struct record *record)
{
	return record->caller || record->stack_depth;
}

struct record_values {
	struct value items[TEMPLATE_MAX_ARGUMENTS];
	/* The digits of numbers that have no name. */
	char unnamed[TEMPLATE_MAX_ARGUMENTS][sizeof("-9223372036854775808")];
};

/* A copy of a hit whose payload and stack are in `storage`. It still points at the same thread. */
void record_copy(struct record *copy, const struct record *hit, struct buffer *storage);

/* Packs a site's values into `out`, which has MAX_PAYLOAD_SIZE bytes. Returns the size. */
size_t payload_pack(const struct site *site, const struct value *values, char *out);
/* One value for each of the site's arguments, or NULL for a minimal record. */
const struct value *record_unpack(const struct record *record, struct record_values *storage);
/* For a hit of a site that is timed. */
bool record_unpack_time(const struct record *record, int64_t *time);

/*
 * The explicit time, on the same clock as `time`. False if there is none. It is signed, since it
 * can be from before the host started.
 */
static inline bool record_explicit_time(const struct record *record, int64_t *time)
{
	return record->kind == RECORD_HIT && record->site->is_timed &&
	       record_unpack_time(record, time);
}

/* When it happened: its explicit time, or else when it was captured. */
static inline int64_t record_event_time(const struct record *record)
{
	int64_t time;

	return record_explicit_time(record, &time) ? time : (int64_t)record->time;
}

/* The argument after the template's, or 0. */
uint64_t record_hidden_argument(const struct record *record);
/* Of a function's entry or exit. 0 for any other record, and for a minimal one. */
static inline uint64_t record_stack_pointer(const struct record *record)
{
	struct cursor payload = cursor_over(record->payload, record->payload_size);

	if (!record->site->has_stack_pointer || (record->flags & RECORD_MINIMAL))
		return 0;
	if (record->site->parsed.argument_count)
		return record_hidden_argument(record);
	return cursor_number(&payload) == VALUE_OK ? cursor_number(&payload) : 0;
}

/* The id of a hit's span. False unless its site is keyed, and the id could be read. */
bool record_span_id(const struct record *hit, uint64_t *id);
/* The same hit with no arguments. It points into the hit's payload. */
struct record record_as_minimal(const struct record *hit);

/* Points the text of a number at its entry in `names`, or else at its digits, put in `digits`. */
void value_set_name(struct value *value, const char *names, char *digits, size_t size);
/* Appends the formatted template, with nothing escaped. */
void record_add_text(const struct record *record, struct buffer *out);
