/* Encodes records of any kind into a stream of entries, and decodes them. */
#pragma once

#include "records/context.h"
#include "records/hit.h"

void codec_encode(struct codec *codec, const struct record *record, struct buffer *out);
/*
 * Reads up to the next entry that is not context (records/context.h). For a record it fills in
 * all but a hit's site. Returns false at the end, or at damage, which leaves `stream` failed.
 */
bool codec_decode(struct codec *codec, struct cursor *stream, struct entry *entry,
		  struct record *record);
bool entry_is_record(const struct entry *entry);
