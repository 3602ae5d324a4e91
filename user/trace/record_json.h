/* The JSON form of records. Its keys are a public interface. */
#pragma once

#include "trace/record.h"
#include "util/json.h"

/* Appends one line. `scratch` is an empty buffer that the caller keeps for speed. */
void record_add_json(const struct record *record, struct buffer *scratch, struct buffer *out);
/* The members that say which tracepoint it is: id, name, type, level and groups. */
void tracepoint_add_json(struct json *json, const struct tracepoint *tracepoint,
			 enum tracepoint_type type);
void value_add_json(struct json *json, const char *key, uint8_t kind, const struct value *value);
/* Nothing, unless the site is a counter's. */
void counter_add_json(struct json *json, const struct site *site);
void frame_add_json(struct json *json, const char *key, const struct frame *frame);
/* pid, tid and thread. */
void thread_add_json(struct json *json, const struct thread *thread);
/* An object, in an array. */
void process_add_json(struct json *json, uint32_t pid, const char *command);
/* A wall-clock time as a string, or null for 0. */
void json_timestamp(struct json *json, const char *key, uint64_t wall_time);
