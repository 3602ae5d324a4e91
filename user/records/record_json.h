/* The parts of JSON output that records and commands share. Their keys are a public interface. */
#pragma once

#include "records/record.h"
#include "util/json.h"

/* The members that say which tracepoint it is: id, name, type, level and groups. */
void tracepoint_add_json(struct json *json, const struct tracepoint *tracepoint,
			 enum tracepoint_type type);
void value_add_json(struct json *json, const char *key, uint8_t kind, const struct value *value);
/* Nothing, unless the site is a counter's. */
void counter_add_json(struct json *json, const struct site *site);
void frame_add_json(struct json *json, const char *key, const struct frame *frame);
/* The member `stack`. With no frames it is null, and `stack_reason` says why. */
void stack_add_json(struct json *json, const struct frame *const *stack, size_t depth,
		    const char *reason);
/* pid, tid and thread. */
void thread_add_json(struct json *json, const struct thread *thread);
/* An object, in an array. */
void process_add_json(struct json *json, uint32_t pid, const char *command);
/* A wall-clock time as a string, or null for 0. */
void json_timestamp(struct json *json, const char *key, uint64_t wall_time);
