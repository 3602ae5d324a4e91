#include "export/perfetto_states.h"

#include <sys/param.h>

#include "export/perfetto_packets.h"
#include "records/activity_line.h"
#include "records/frames.h"
#include "util/hash.h"

/* Past this, they are all forgotten and described again. */
#define MAX_KNOWN 262144
/* Keeps these flows apart from those of links. */
#define WAKE_UP_FLOW (UINT64_C(1) << 62)

/* A track, a frame or a mapping that has been described. */
struct known {
	uint64_t id;
	uint64_t floor; /* of a track: no slice may start before this */
	UT_hash_handle hh;
};

struct states {
	struct known *known;
	uint64_t serial; /* of the last flow or stack */
	struct buffer text;
};

/* Returns whether it is new. */
static bool find_known(struct states *states, uint64_t id, struct known **found)
{
	HASH_FIND(hh, states->known, &id, sizeof(id), *found);
	if (*found)
		return false;
	*found = memory_copy(&(struct known){ id }, sizeof(**found));
	HASH_ADD(hh, states->known, id, sizeof(id), *found);
	return true;
}

static struct known *find_track(struct timeline *timeline, const struct place *place,
				const struct thread *thread)
{
	const uint64_t parent = perfetto_lane_uuid(place, 0);
	struct known *track;
	struct packet packet;

	if (!find_known(timeline->data, mix_number(OF_STATES, parent), &track))
		return track;
	perfetto_describe_process(timeline->out, place, NULL);
	perfetto_describe_thread(timeline->out, place, thread->name);
	packet = perfetto_begin_track(timeline->out, track->id);
	proto_number(timeline->out, TRACK_PARENT, parent);
	proto_string(timeline->out, TRACK_NAME, "state");
	perfetto_end_packet(timeline->out, packet);
	return track;
}

static struct packet begin_named(struct buffer *out, uint64_t time, uint64_t track,
				 enum event_type type, const char *name)
{
	return perfetto_begin_named(
		out, &(struct item){ .time = time, .category = "kernel", .name = name }, track,
		type);
}

static void annotate_thread(struct timeline *timeline, const char *key, const struct thread *thread)
{
	struct buffer *text = &((struct states *)timeline->data)->text;

	if (!thread->name[0])
		return;
	text->length = 0;
	thread_add_label(thread, text);
	perfetto_annotate_bytes(timeline->out, key, text->data, text->length);
}

static void annotate(struct timeline *timeline, const struct record *record)
{
	const struct activity *activity = record->activity;
	struct buffer *out = timeline->out, *text = &((struct states *)timeline->data)->text;

	if (record->kind != RECORD_CRASH)
		perfetto_annotate_text(out, "kind", cause_name(activity->cause));
	if (activity->call)
		perfetto_annotate_text(out, record->kind == RECORD_CRASH ? "signal" : "call",
				       activity->call);
	if (activity->detail)
		perfetto_annotate_text(out, "detail", activity->detail);
	if (activity->has_address)
		perfetto_annotate_number(out, "address", ANNOTATION_POINTER, activity->address);
	if (activity->count > 1) {
		perfetto_annotate_number(out, "count", ANNOTATION_UNSIGNED, activity->count);
		perfetto_annotate_number(out, "duration_ns", ANNOTATION_UNSIGNED,
					 activity->duration);
	}
	annotate_thread(timeline, "by", &activity->by);
	annotate_thread(timeline, "holder", &activity->holder);
	text->length = 0;
	for (size_t i = 0; i < record->stack_depth; i++) {
		buffer_add_string(text, i ? "\n" : "");
		frame_add_text(record->stack[i], text);
	}
	if (text->length)
		perfetto_annotate_bytes(out, "stack", text->data, text->length);
}

/* With no record, it has no arguments. */
static void add_slice(struct timeline *timeline, struct known *track, uint64_t start, uint64_t end,
		      const char *name, const struct record *record)
{
	struct packet packet;

	start = MAX(start, track->floor);
	if (start >= end)
		return;
	packet = begin_named(timeline->out, start, track->id, SLICE_BEGIN, name);
	if (record)
		annotate(timeline, record);
	perfetto_end_packet(timeline->out, packet);
	perfetto_end_packet(timeline->out,
			    perfetto_begin_event(timeline->out, end, track->id, SLICE_END));
	track->floor = end;
}

static void add_flow_end(struct buffer *out, uint64_t time, uint64_t track, const char *name,
			 unsigned int field, uint64_t id)
{
	const struct packet packet = begin_named(out, time, track, INSTANT, name);

	proto_key(out, field, WIRE_FIXED_64);
	buffer_add(out, &id, sizeof(id));
	perfetto_end_packet(out, packet);
}

/* The waker's end is 1 ns earlier, so that the arrow has a direction. */
static void add_wake_up(struct timeline *timeline, const struct place *waker,
			const struct record *wait, uint64_t track, uint64_t time)
{
	const uint64_t id = WAKE_UP_FLOW | ++((struct states *)timeline->data)->serial;

	find_track(timeline, waker, &wait->activity->by);
	add_flow_end(timeline->out, time - 1, perfetto_lane_uuid(waker, 0), "wakes", EVENT_FLOW,
		     id);
	add_flow_end(timeline->out, time, track, "woken", EVENT_LAST_FLOW, id);
}

static size_t begin_interned(struct buffer *out, unsigned int field, uint64_t id)
{
	const size_t start = proto_begin(out, field);

	proto_number(out, INTERNED_ID, id);
	return start;
}

static void intern_text(struct buffer *out, unsigned int field, uint64_t id, const char *text)
{
	const size_t start = begin_interned(out, field, id);

	proto_string(out, INTERNED_TEXT, text);
	wire_prefix_size(out, start);
}

/* A frame's id is its address here, as frames last as long as their reader. */
static void intern_frame(struct timeline *timeline, const struct frame *frame)
{
	const char *object = frame->object ? frame->object : "unknown";
	const uint64_t id = (uintptr_t)frame, mapping = hash_bytes(object, strlen(object)) | 1;
	struct buffer *out = timeline->out;
	struct known *unused;
	size_t start;

	if (!find_known(timeline->data, id, &unused))
		return;
	if (find_known(timeline->data, mapping, &unused)) {
		intern_text(out, INTERNED_PATH, mapping, object + (*object == '/'));
		start = begin_interned(out, INTERNED_MAPPING, mapping);
		proto_number(out, MAPPING_PATH, mapping);
		wire_prefix_size(out, start);
	}
	intern_text(out, INTERNED_FUNCTION_NAME, id, frame->function ? frame->function : "");
	start = begin_interned(out, INTERNED_FRAME, id);
	proto_number(out, FRAME_FUNCTION_NAME, id);
	proto_number(out, FRAME_MAPPING, mapping);
	proto_number(out, FRAME_OFFSET, frame->offset);
	wire_prefix_size(out, start);
}

/* This is what Perfetto makes flame graphs of. */
static void add_perf_sample(struct timeline *timeline, const struct item *where,
			    const struct record *sample)
{
	const uint64_t id = ++((struct states *)timeline->data)->serial;
	struct buffer *out = timeline->out;
	struct packet packet = { perfetto_begin_packet(out, NEEDS_STATE) };
	size_t interned, stack;

	proto_number(out, PACKET_TIMESTAMP, where->time);
	interned = proto_begin(out, PACKET_INTERNED);
	for (size_t i = 0; i < sample->stack_depth; i++)
		intern_frame(timeline, sample->stack[i]);
	stack = begin_interned(out, INTERNED_STACK, id);
	for (size_t i = sample->stack_depth; i-- > 0;)
		proto_number(out, STACK_FRAME, (uintptr_t)sample->stack[i]);
	wire_prefix_size(out, stack);
	wire_prefix_size(out, interned);
	packet.body = proto_begin(out, PACKET_PERF_SAMPLE);
	proto_number(out, PERF_SAMPLE_PID, where->place.pid);
	proto_number(out, PERF_SAMPLE_TID, where->place.tid);
	proto_number(out, PERF_SAMPLE_STACK, id);
	proto_number(out, PERF_SAMPLE_MODE, MODE_USER);
	perfetto_end_packet(out, packet);
}

static void add_state(struct timeline *timeline, struct known *track, uint64_t end,
		      const struct record *record)
{
	const struct activity *activity = record->activity;
	const uint64_t start = end - MIN(end, activity->duration);
	char *name = string_format("%s: %s", cause_state_name(activity->cause),
				   cause_name(activity->cause));

	add_slice(timeline, track, start - MIN(start, activity->ran), start, "running", NULL);
	add_slice(timeline, track, start, end, name, record);
	free(name);
}

void perfetto_add_activity(struct timeline *timeline, const struct item *where,
			   const struct place *waker, const struct record *record)
{
	const struct activity *activity = record->activity;
	struct states *states = timeline->data;
	struct known *track;
	struct packet packet;

	if (!states)
		states = timeline->data = memory_zeroed(1, sizeof(*states));
	if (HASH_COUNT(states->known) > MAX_KNOWN)
		hash_release_all(states->known, free);
	track = find_track(timeline, &where->place, record->thread);
	/* Short waits have other states between them, so they are no slice. */
	if (record->kind != RECORD_SAMPLE && activity->duration && !activity->between) {
		add_state(timeline, track, where->time, record);
	} else {
		packet = begin_named(timeline->out, where->time, track->id, INSTANT,
				     activity->between ? "short waits"
						       : activity_type_name(record->kind));
		annotate(timeline, record);
		perfetto_end_packet(timeline->out, packet);
	}
	if (waker && where->time)
		add_wake_up(timeline, waker, record, track->id, where->time);
	if (record->kind == RECORD_SAMPLE && record->stack_depth)
		add_perf_sample(timeline, where, record);
}

void perfetto_finish_activities(struct timeline *timeline)
{
	struct states *states = timeline->data;

	if (!states)
		return;
	hash_release_all(states->known, free);
	buffer_free(&states->text);
	free(states);
}
