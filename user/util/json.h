/*
 * A streaming JSON writer. Each call takes the member's key, or NULL inside an array and at the
 * top. The output is valid UTF-8 with no raw control characters, whatever the input.
 */
#pragma once

#include <stdbool.h>

#include "util/buffer.h"

struct json {
	struct buffer *out;
	bool needs_comma;
};

void json_open_object(struct json *json, const char *key);
void json_close_object(struct json *json);
void json_open_array(struct json *json, const char *key);
void json_close_array(struct json *json);
void json_end_line(struct json *json);

void json_null(struct json *json, const char *key);
void json_bool(struct json *json, const char *key, bool value);
void json_signed(struct json *json, const char *key, int64_t value);
void json_unsigned(struct json *json, const char *key, uint64_t value);
/* The shortest text that reads back the same. NaN and the infinities are strings. */
void json_double(struct json *json, const char *key, double value);
void json_float(struct json *json, const char *key, float value);
/* NULL is null. Each byte of invalid UTF-8 becomes U+FFFD. */
void json_string(struct json *json, const char *key, const char *text);
void json_bytes(struct json *json, const char *key, const char *text, size_t length);
/* Between these two, add to `out` only text that needs no escapes. */
void json_open_string(struct json *json, const char *key);
void json_close_string(struct json *json);
/* As strings, since readers that hold numbers as doubles would round them. */
void json_quoted_unsigned(struct json *json, const char *key, uint64_t value);
void json_pointer(struct json *json, const char *key, uint64_t address);
