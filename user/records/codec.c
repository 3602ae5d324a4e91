#include "records/codec.h"

#include "records/kinds.h"

void codec_encode(struct codec *codec, const struct record *record, struct buffer *out)
{
	const struct record_type *type = &record_types[record->kind];

	type->encode(codec, record, type->entry, out);
}

/* RECORD_KIND_COUNT if no record is stored as that entry. */
static enum record_kind kind_stored_as(uint64_t entry)
{
	enum record_kind kind = 0;

	while (kind < RECORD_KIND_COUNT && record_types[kind].entry != entry)
		kind++;
	return kind;
}

bool entry_is_record(const struct entry *entry)
{
	return entry->kind >= ENTRY_FIRST_HIT || kind_stored_as(entry->kind) != RECORD_KIND_COUNT;
}

/* For any entry but a hit. Returns false if it is only context for later records, or skipped. */
static NEVER_INLINE bool decode_sized_entry(struct codec *codec, struct cursor *stream,
					    struct entry *entry, struct record *record)
{
	const enum record_kind kind = kind_stored_as(entry->kind);
	bool is_context;

	entry->fields = cursor_bytes(stream);
	is_context = codec_decode_context(codec, entry);
	if (kind != RECORD_KIND_COUNT) {
		*record = (struct record){ codec->time, codec->wall_offset, .kind = kind };
		record_types[kind].decode(codec, &entry->fields, record);
	}
	stream->failed |= entry->fields.failed;
	/* The records of a later version's source are skipped, and so are their losses. */
	if (kind == RECORD_KERNEL_LOSS && record->loss.source >= KERNEL_SOURCE_COUNT)
		return false;
	return !is_context;
}

bool codec_decode(struct codec *codec, struct cursor *stream, struct entry *entry,
		  struct record *record)
{
	do {
		if (!cursor_left(stream) || stream->failed)
			return false;
		entry->kind = cursor_number(stream);
	} while (entry->kind < ENTRY_FIRST_HIT &&
		 !decode_sized_entry(codec, stream, entry, record));
	/*
	 * Nearly every entry is a hit, so its decoder is inlined, with a cursor that stays in
	 * registers.
	 */
	if (entry->kind >= ENTRY_FIRST_HIT) {
		struct cursor rest = { stream->next, stream->end, stream->failed };

		record->kind = RECORD_HIT;
		hit_decode(codec, &rest, record);
		stream->next = rest.next;
		stream->failed = rest.failed;
		record->time = codec->time;
		record->wall_offset = codec->wall_offset;
	}
	return !stream->failed;
}
