/* How a wait, a sample, a state or a crash is stored. See struct record_type. */
#pragma once

#include "records/context.h"

void activity_encode(struct codec *codec, const struct record *record, enum entry_kind entry,
		     struct buffer *out);
void activity_decode(struct codec *codec, struct cursor *fields, struct record *record);
