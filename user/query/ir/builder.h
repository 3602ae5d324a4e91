/* Appends instructions to a routine, and folds constants on the way. */
#pragma once

#include "query/ir/ir.h"

struct ir_builder {
	struct source *source;
	struct routine *routine;
	struct location at; /* blamed if the routine grows too large */
	/* The first free slot. Slots form a stack: restoring this frees those allocated since. */
	uint32_t top;
	uint32_t label_count;
};

struct address {
	struct term value;
	bool may_be_kernels;
};

uint32_t ir_allocate(struct ir_builder *ir, uint32_t size);
/* Frees the slots from `mark` up, except for one that holds the result. */
struct term ir_release(struct ir_builder *ir, uint32_t mark, struct term result);

void ir_add(struct ir_builder *ir, struct instruction instruction);
void ir_move(struct ir_builder *ir, uint32_t to, struct term value);
void ir_zero(struct ir_builder *ir, uint32_t to, uint32_t size);
void ir_count_fault(struct ir_builder *ir, enum fault fault);
void ir_read(struct ir_builder *ir, uint32_t to, uint32_t size, struct address address,
	     struct term length);
/* Copies a value to a type that type_merge accepts with its own. */
void ir_convert(struct ir_builder *ir, uint32_t to, const struct type *type, uint32_t from,
		const struct type *from_type);

struct term ir_compute(struct ir_builder *ir, enum opcode opcode, struct term a, struct term b);
/* `condition` is 0 or 1. */
struct term ir_select(struct ir_builder *ir, struct term condition, struct term yes,
		      struct term no);
struct term ir_not(struct ir_builder *ir, struct term value);
/* OP_PICK from a value of `size` bytes. */
struct term ir_pick(struct ir_builder *ir, uint32_t slot, uint32_t size, struct term offset);

uint32_t ir_new_label(struct ir_builder *ir);
void ir_place(struct ir_builder *ir, uint32_t label);
void ir_jump(struct ir_builder *ir, enum opcode opcode, struct term condition, uint32_t label);
void ir_break_unless(struct ir_builder *ir, struct term condition);
/* Completes the routine: each label becomes the index of its OP_LABEL. */
void ir_resolve_labels(const struct ir_builder *ir);
