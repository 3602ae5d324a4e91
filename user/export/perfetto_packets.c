#include "export/perfetto_packets.h"

uint64_t perfetto_process_uuid(const struct place *place)
{
	return mix_number(OF_PROCESS, place->pid);
}

uint64_t perfetto_lane_uuid(const struct place *place, uint32_t lane)
{
	return mix_number(mix_number(mix_number(OF_THREAD, place->source),
				     (uint64_t)place->pid << 32 | place->tid),
			  lane);
}

size_t perfetto_begin_packet(struct buffer *out, unsigned int flags)
{
	const size_t start = proto_begin(out, TRACE_PACKET);

	proto_number(out, PACKET_SEQUENCE, 1);
	if (flags)
		proto_number(out, PACKET_FLAGS, flags);
	return start;
}

void perfetto_end_packet(struct buffer *out, struct packet packet)
{
	wire_prefix_size(out, packet.body);
	wire_prefix_size(out, packet.start);
}

struct packet perfetto_begin_track(struct buffer *out, uint64_t uuid)
{
	struct packet packet = { perfetto_begin_packet(out, 0) };

	packet.body = proto_begin(out, PACKET_TRACK);
	proto_number(out, TRACK_UUID, uuid);
	return packet;
}

void perfetto_describe_process(struct buffer *out, const struct place *place, const char *name)
{
	const struct packet packet = perfetto_begin_track(out, perfetto_process_uuid(place));
	const size_t process = proto_begin(out, TRACK_PROCESS);

	proto_number(out, PROCESS_PID, place->pid);
	if (name)
		proto_string(out, PROCESS_NAME, name);
	wire_prefix_size(out, process);
	perfetto_end_packet(out, packet);
}

void perfetto_describe_thread(struct buffer *out, const struct place *place, const char *name)
{
	const struct packet packet = perfetto_begin_track(out, perfetto_lane_uuid(place, 0));
	const size_t thread = proto_begin(out, TRACK_THREAD);

	proto_number(out, THREAD_PID, place->pid);
	proto_number(out, THREAD_TID, place->tid);
	if (name)
		proto_string(out, THREAD_NAME, name);
	wire_prefix_size(out, thread);
	perfetto_end_packet(out, packet);
}

struct packet perfetto_begin_event(struct buffer *out, uint64_t time, uint64_t track,
				   enum event_type type)
{
	struct packet packet = { perfetto_begin_packet(out, NEEDS_STATE) };

	proto_number(out, PACKET_TIMESTAMP, time);
	packet.body = proto_begin(out, PACKET_EVENT);
	proto_number(out, EVENT_TRACK, track);
	if (type)
		proto_number(out, EVENT_TYPE, type);
	return packet;
}

struct packet perfetto_begin_named(struct buffer *out, const struct item *item, uint64_t track,
				   enum event_type type)
{
	const struct packet packet = perfetto_begin_event(out, item->time, track, type);

	proto_string(out, EVENT_CATEGORY, item->category);
	proto_string(out, EVENT_NAME, item->name);
	return packet;
}

void perfetto_annotate_number(struct buffer *out, const char *key, unsigned int field,
			      uint64_t number)
{
	const size_t start = proto_begin(out, EVENT_ANNOTATION);

	proto_string(out, ANNOTATION_NAME, key);
	if (field == ANNOTATION_DOUBLE) {
		proto_key(out, field, WIRE_FIXED_64);
		buffer_add(out, &number, sizeof(number));
	} else {
		proto_number(out, field, number);
	}
	wire_prefix_size(out, start);
}

void perfetto_annotate_bytes(struct buffer *out, const char *key, const char *text, size_t length)
{
	const size_t start = proto_begin(out, EVENT_ANNOTATION);

	proto_string(out, ANNOTATION_NAME, key);
	proto_text(out, ANNOTATION_STRING, text, length);
	wire_prefix_size(out, start);
}

void perfetto_annotate_text(struct buffer *out, const char *key, const char *text)
{
	perfetto_annotate_bytes(out, key, text, strlen(text));
}
