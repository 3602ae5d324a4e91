/* The packets and tracks that the parts of the Perfetto export share. */
#pragma once

#include "export/perfetto_schema.h"
#include "export/protobuf.h"
#include "export/timeline.h"
#include "util/mix.h"

/* The first thing hashed into a track's uuid, which keeps the kinds of track apart. */
enum {
	OF_PROCESS = 1,
	OF_THREAD,
	OF_COUNTER,
	OF_LOSSES,
	OF_STATES
};

/* Where a packet and the one message in it start. */
struct packet {
	size_t start;
	size_t body;
};

uint64_t perfetto_process_uuid(const struct place *place);
uint64_t perfetto_lane_uuid(const struct place *place, uint32_t lane);
size_t perfetto_begin_packet(struct buffer *out, unsigned int flags);
void perfetto_end_packet(struct buffer *out, struct packet packet);
struct packet perfetto_begin_track(struct buffer *out, uint64_t uuid);
void perfetto_describe_process(struct buffer *out, const struct place *place, const char *name);
void perfetto_describe_thread(struct buffer *out, const struct place *place, const char *name);
struct packet perfetto_begin_event(struct buffer *out, uint64_t time, uint64_t track,
				   enum event_type type);
struct packet perfetto_begin_named(struct buffer *out, const struct item *item, uint64_t track,
				   enum event_type type);
void perfetto_annotate_number(struct buffer *out, const char *key, unsigned int field,
			      uint64_t number);
void perfetto_annotate_bytes(struct buffer *out, const char *key, const char *text, size_t length);
void perfetto_annotate_text(struct buffer *out, const char *key, const char *text);
