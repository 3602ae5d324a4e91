#include "util/json.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/hints.h"
#include "util/text.h"

#define SHORT_STRING 32
#define REPLACEMENT_CHARACTER 0xfffd

static void add_escape(struct buffer *out, uint32_t code_point)
{
	static const char special[] = "\"\\\n\t\r", letters[] = "\"\\ntr";
	const char *found =
		code_point && code_point < 0x80 ? strchr(special, (int)code_point) : NULL;

	buffer_add_char(out, '\\');
	if (found) {
		buffer_add_char(out, letters[found - special]);
	} else {
		buffer_add_char(out, 'u');
		buffer_add_hex(out, code_point, 4);
	}
}

static bool is_plain(char character)
{
	static const bool plain[UINT8_MAX + 1] = { [' ' ... '!'] = true,
						   ['#' ... '['] = true,
						   [']' ... '~'] = true };

	return plain[(uint8_t)character];
}

static void add_quoted(struct buffer *out, const char *text, size_t length)
{
	size_t copied = 0;

	buffer_add_char(out, '"');
	for (size_t i = 0; i < length;) {
		uint32_t code_point;
		size_t size;

		if (is_plain(text[i])) {
			i++;
			continue;
		}
		size = utf8_decode(text + i, length - i, &code_point);
		if (size > 1 && !text_is_control(code_point)) {
			i += size;
			continue;
		}
		buffer_add(out, text + copied, i - copied);
		add_escape(out, size ? code_point : REPLACEMENT_CHARACTER);
		i += size ? size : 1;
		copied = i;
	}
	if (length)
		buffer_add(out, text + copied, length - copied);
	buffer_add_char(out, '"');
}

/* Keys and names are mostly short and plain, and are then measured, checked and copied at once. */
static ALWAYS_INLINE void add_quoted_string(struct buffer *out, const char *text)
{
	char *quoted = buffer_reserve(out, SHORT_STRING + 2);
	size_t length = 0;

	for (; length < SHORT_STRING && is_plain(text[length]); length++)
		quoted[length + 1] = text[length];
	if (text[length]) {
		add_quoted(out, text, strlen(text));
		return;
	}
	quoted[0] = quoted[length + 1] = '"';
	out->length += length + 2;
}

static struct buffer *start_value(struct json *json, const char *key)
{
	if (json->needs_comma)
		buffer_add_char(json->out, ',');
	json->needs_comma = true;
	if (key) {
		add_quoted_string(json->out, key);
		buffer_add_char(json->out, ':');
	}
	return json->out;
}

void json_open_object(struct json *json, const char *key)
{
	buffer_add_char(start_value(json, key), '{');
	json->needs_comma = false;
}

void json_close_object(struct json *json)
{
	buffer_add_char(json->out, '}');
	json->needs_comma = true;
}

void json_open_array(struct json *json, const char *key)
{
	buffer_add_char(start_value(json, key), '[');
	json->needs_comma = false;
}

void json_close_array(struct json *json)
{
	buffer_add_char(json->out, ']');
	json->needs_comma = true;
}

void json_end_line(struct json *json)
{
	buffer_add_char(json->out, '\n');
	json->needs_comma = false;
}

void json_null(struct json *json, const char *key)
{
	buffer_add_string(start_value(json, key), "null");
}

void json_bool(struct json *json, const char *key, bool value)
{
	buffer_add_string(start_value(json, key), value ? "true" : "false");
}

void json_signed(struct json *json, const char *key, int64_t value)
{
	buffer_add_signed(start_value(json, key), value);
}

void json_unsigned(struct json *json, const char *key, uint64_t value)
{
	buffer_add_decimal(start_value(json, key), value, 0);
}

static void add_real(struct json *json, const char *key, double value, bool single)
{
	char text[40];

	if (!isfinite(value)) {
		json_string(json, key, isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
		return;
	}
	for (int digits = single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, value);
		if (single ? strtof(text, NULL) == (float)value : strtod(text, NULL) == value)
			break;
	}
	buffer_add_string(start_value(json, key), text);
	if (!strpbrk(text, ".e"))
		buffer_add_string(json->out, ".0");
}

void json_double(struct json *json, const char *key, double value)
{
	add_real(json, key, value, false);
}

void json_float(struct json *json, const char *key, float value)
{
	add_real(json, key, value, true);
}

void json_string(struct json *json, const char *key, const char *text)
{
	if (text)
		add_quoted_string(start_value(json, key), text);
	else
		json_null(json, key);
}

void json_bytes(struct json *json, const char *key, const char *text, size_t length)
{
	add_quoted(start_value(json, key), text, length);
}

void json_open_string(struct json *json, const char *key)
{
	buffer_add_char(start_value(json, key), '"');
}

void json_close_string(struct json *json)
{
	buffer_add_char(json->out, '"');
}

void json_quoted_unsigned(struct json *json, const char *key, uint64_t value)
{
	json_open_string(json, key);
	buffer_add_decimal(json->out, value, 0);
	json_close_string(json);
}

void json_pointer(struct json *json, const char *key, uint64_t address)
{
	json_open_string(json, key);
	buffer_add_string(json->out, "0x");
	buffer_add_hex(json->out, address, 0);
	json_close_string(json);
}
