/* IR for strings. They are handled a word at a time, and every byte after the NUL is zero. */
#pragma once

#include "query/ir/builder.h"

/* A string in the frame. Its size includes the NUL. */
struct string_slot {
	uint32_t slot;
	uint32_t size;
};

/* A mask of a word's first `count` bytes. */
uint64_t low_bytes(uint64_t count);

void ir_string_literal(struct ir_builder *ir, const char *text, uint32_t to);
/* OP_READ_STRING. Returns the slot of its status. */
uint32_t ir_string_read(struct ir_builder *ir, uint32_t to, uint32_t size, struct term address,
			struct term length);
/* Zeroes a string from its first NUL on, or from byte `length` if that comes sooner. */
void ir_string_end(struct ir_builder *ir, uint32_t slot, uint32_t size, struct term length);
/* 1 if they differ in their first `length` bytes, and otherwise 0. */
struct term ir_strings_differ(struct ir_builder *ir, struct string_slot a, struct string_slot b,
			      uint64_t length);
struct term ir_string_contains(struct ir_builder *ir, struct string_slot text,
			       struct string_slot part);
