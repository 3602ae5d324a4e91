/* RECORD_LOSS and RECORD_KERNEL_LOSS: how they are stored and shown. See struct record_type. */
#pragma once

#include "records/context.h"
#include "records/layout.h"
#include "util/json.h"

void loss_encode(struct codec *codec, const struct record *record, enum entry_kind entry,
		 struct buffer *out);
void loss_decode(struct codec *codec, struct cursor *fields, struct record *record);
void loss_add_text(struct line_layout *layout, const struct record *record, struct buffer *out);
void loss_add_json(struct json *json, const struct record *record, struct buffer *scratch);
