/* What the lowering's files share. Slots are handed out like a stack, and taken back in bulk. */
#pragma once

#include "query/ir/lower.h"

struct lowering {
	struct script *script;
	struct routine *routine;
	action_vector *actions;
	const struct instance *instances;
	size_t instance_count;
	const struct span_duties *duties;
	const struct site *site;
	struct location at;
	uint32_t top;
	uint32_t label_count;
	uint32_t end;       /* the label after the block */
	uint32_t next_turn; /* the label that `continue` goes to, or 0 outside loops */
	uint32_t turns;     /* slots: how many are left, and whether the block is being left */
	uint32_t is_leaving;
	uint32_t span; /* these two are slots in a span's blocks, and 0 elsewhere */
	uint32_t duration;
	bool is_saving; /* parts of those blocks, at the span's entry */
};

/* builder.c */
uint32_t ir_allocate(struct lowering *lowering, uint32_t size);
void ir_add(struct lowering *lowering, struct instruction instruction);
uint32_t ir_new_label(struct lowering *lowering);
void ir_place(struct lowering *lowering, uint32_t label);
void ir_jump(struct lowering *lowering, enum opcode opcode, struct term condition, uint32_t label);
void ir_move(struct lowering *lowering, uint32_t to, struct term value);
void ir_zero(struct lowering *lowering, uint32_t to, uint32_t size);
struct term ir_compute(struct lowering *lowering, enum opcode opcode, struct term a, struct term b);
/* Gives back the slots from `mark` up, but for one that holds the result. */
struct term ir_release(struct lowering *lowering, uint32_t mark, struct term result);
/* `condition` is 0 or 1. */
struct term ir_select(struct lowering *lowering, struct term condition, struct term yes,
		      struct term no);
struct term ir_not(struct lowering *lowering, struct term value);
struct term ir_builtin(struct lowering *lowering, enum builtin builtin);
/* Copies a value to a type that type_merge accepts with its own. */
void ir_convert(struct lowering *lowering, uint32_t to, const struct type *type, uint32_t from,
		const struct type *from_type);

/* lower.c */
void lower_block(struct lowering *lowering, const struct block *block);
/* Leaves the block, from inside loops too. */
void lower_leave(struct lowering *lowering);
void lower_break_unless(struct lowering *lowering, struct term condition);

/* lower_span.c */
uint32_t lower_span_inputs(struct lowering *lowering);
void lower_span_duties(struct lowering *lowering);
/* Copies the node's value, if the span's entry has saved it. */
bool lower_saved(struct lowering *lowering, const struct node *node, uint32_t to);

/* lower_expression.c. A term or slot that these give may be a variable's own. */
struct term lower_word(struct lowering *lowering, const struct node *node);
uint32_t lower_to_slot(struct lowering *lowering, const struct node *node, const struct type *type);
void lower_into(struct lowering *lowering, const struct node *node, uint32_t to,
		const struct type *type);
void lower_effects(struct lowering *lowering, const struct node *node);

/* lower_memory.c */
struct term lower_address(struct lowering *lowering, const struct node *node);
/* A dereference, an element or a field. */
void lower_part(struct lowering *lowering, const struct node *node, uint32_t to);
void lower_declared(struct lowering *lowering, size_t index, uint32_t to);
void lower_text(struct lowering *lowering, uint32_t to);
void lower_str(struct lowering *lowering, const struct node *call, uint32_t to);
void lower_buf(struct lowering *lowering, const struct node *call, uint32_t to);
struct term lower_strncmp(struct lowering *lowering, const struct node *call);
struct term lower_strcontains(struct lowering *lowering, const struct node *call);

/* lower_number.c */
struct term number_extend(struct lowering *lowering, struct term value, uint32_t bits,
			  bool is_signed);
struct term number_minimum(struct lowering *lowering, struct term a, struct term b);
struct term number_divide(struct lowering *lowering, enum opcode opcode, struct term a,
			  struct term b, bool is_signed);
struct term number_compare(struct lowering *lowering, enum operator_kind operation, struct term a,
			   struct term b, bool is_signed);
struct term number_bucket(struct lowering *lowering, const struct map *map, struct term value);
struct term float_widen(struct lowering *lowering, struct term single);
struct term float_from_integer(struct lowering *lowering, struct term value, bool is_signed);
struct term float_to_integer(struct lowering *lowering, struct term real, bool is_signed);
struct term float_compare(struct lowering *lowering, enum operator_kind operation, struct term a,
			  struct term b);

/* lower_call.c */
uint32_t lower_key(struct lowering *lowering, const struct node *entry);
/* What an aggregation's stored value, at `slot`, reads as. */
struct term lower_aggregate_value(struct lowering *lowering, const struct map *map, uint32_t slot);
void lower_aggregation(struct lowering *lowering, const struct node *entry,
		       const struct node *call);
/* Puts the result, if there is one, in `to`. */
void lower_call(struct lowering *lowering, const struct node *call, uint32_t to);
void lower_print_map(struct lowering *lowering, const struct node *call, enum function then);
