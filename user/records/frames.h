/* The frames of stacks and callers. Each is kept once, and records refer to it by its index. */
#pragma once

#include "records/record.h"

#define MAX_FRAMES 262144
#define MAX_STACK_DEPTH 1024

/* By index, with NULL for any that is not known. */
typedef VECTOR(const struct frame *) frame_vector;

/* Zeroed, it is empty. A frame never moves or changes once it has been added. */
struct frame_table {
	frame_vector frames;
	struct stored_frame *by_fields;
};

/* The table's own copy of `frame`, with long strings cut. NULL if the table is full. */
const struct frame *frame_table_add(struct frame_table *table, const struct frame *frame);
/* Takes in the fields of a frame's entry, after its index. Returns false if they are damaged. */
bool frame_table_define(struct frame_table *table, uint32_t index, struct cursor *fields);
void frame_table_free(struct frame_table *table);

static inline const struct frame *frame_at(const frame_vector *frames, uint64_t index)
{
	return index < frames->count ? frames->items[index] : NULL;
}

void frame_encode(const struct frame *frame, struct buffer *out);
/* As in `main (shop.c:12)` or `?? (libc.so.6+0x27249)`, with nothing escaped. */
void frame_add_text(const struct frame *frame, struct buffer *out);
void frame_add_escaped(const struct frame *frame, struct buffer *scratch, struct buffer *out);
/* Each frame is escaped, and follows a newline and spaces. */
void stack_add_lines(const struct frame *const *stack, size_t depth, struct buffer *scratch,
		     struct buffer *out);
