#include "spans/span.h"

struct packed_tag {
	const struct site *site;
	uint32_t flags;
};

bool span_add_tag(struct span *span, const struct record *tag)
{
	const struct packed_tag packed = { tag->site, tag->flags };

	if (span->tag_count == SPAN_MAX_TAGS)
		return false;
	span->tag_count++;
	buffer_add(&span->tags, &packed, sizeof(packed));
	wire_add_bytes(&span->tags, tag->payload, tag->payload_size);
	return true;
}

bool span_next_tag(struct cursor *tags, struct record *tag)
{
	struct packed_tag packed;
	struct cursor payload;

	if (!cursor_left(tags))
		return false;
	memcpy(&packed, cursor_take(tags, sizeof(packed)).next, sizeof(packed));
	payload = cursor_bytes(tags);
	*tag = (struct record){ .site = packed.site,
				.flags = packed.flags,
				.payload = (const char *)payload.next,
				.payload_size = cursor_left(&payload) };
	return true;
}

void span_free_buffers(struct span *span)
{
	buffer_free(&span->name);
	buffer_free(&span->entry_storage);
	buffer_free(&span->tags);
}
