/* Turns a template and recorded values into the text that printf would have made. */
#pragma once

#include "template/template.h"
#include "util/buffer.h"

/* The numbers are stored in trace files. */
enum value_status {
	VALUE_OK = 0,
	VALUE_NULL = 1,
	VALUE_UNREADABLE = 2,
	VALUE_CUT = 3,
};

struct value {
	enum value_status status;
	union {
		uint64_t bits; /* an integer or a pointer, extended by its own sign */
		double real;
	};
	/* What %s shows: a string's bytes, or the name of a number. There is no NUL after it. */
	const char *text;
	size_t length;
};

static inline bool value_is_known(const struct value *value)
{
	return value->status == VALUE_OK || value->status == VALUE_CUT;
}

const char *value_status_name(enum value_status status);
/* With no `values`, as for a minimal record, each conversion shows as ???. */
void template_format(const struct parsed_template *parsed, const struct value *values,
		     struct buffer *out);
