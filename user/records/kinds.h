/* How each kind of record is stored and shown. To add one, see docs/internals/README.md. */
#pragma once

#include "records/context.h"
#include "records/layout.h"
#include "util/json.h"

struct record_type {
	enum entry_kind entry;
	/* Appends `entry`, after any entries for the clock or the thread that it needs. */
	void (*encode)(struct codec *codec, const struct record *record, enum entry_kind entry,
		       struct buffer *out);
	/* Reads its entry's fields. The caller has set the kind, and the time from the codec's. */
	void (*decode)(struct codec *codec, struct cursor *fields, struct record *record);
	/* Appends what follows the time on its line, with traced text escaped. */
	void (*add_text)(struct line_layout *layout, const struct record *record,
			 struct buffer *out);
	/* Adds the members that follow `time` and `time_ns`. `scratch` is empty. */
	void (*add_json)(struct json *json, const struct record *record, struct buffer *scratch);
};

extern const struct record_type record_types[RECORD_KIND_COUNT];

/* Appends the record as a line of text or JSON. */
void record_add_line(struct line_layout *layout, const struct record *record, struct buffer *out);
