/* How a wait, a sample, a state or a crash is shown. See struct record_type. */
#pragma once

#include "records/activity.h"
#include "records/layout.h"
#include "util/json.h"

/* "wait", "sample", "state" or "crash". */
const char *activity_type_name(enum record_kind kind);
/* As `rebuild (817)`, with the pid if it has no tid. Nothing is escaped. */
void thread_add_label(const struct thread *thread, struct buffer *out);
/* pid, tid and thread, with null for a number that is not known. */
void other_thread_add_json(struct json *json, const struct thread *thread);
/* The member `address`, which is null if it has none. */
void activity_add_address_json(struct json *json, const struct activity *activity);
/* What it says, without its thread or stack. Nothing is escaped. */
void activity_add_words(const struct record *record, struct buffer *out);

void activity_add_text(struct line_layout *layout, const struct record *record, struct buffer *out);
void activity_add_json(struct json *json, const struct record *record, struct buffer *scratch);
