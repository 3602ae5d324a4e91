/* IR for what BPF has no instruction for: signed division, comparisons, and floats. */
#pragma once

#include "query/ir/builder.h"

/* Extends the low `bits` to a word. */
struct term number_extend(struct ir_builder *ir, struct term value, uint32_t bits, bool is_signed);
/* To an integer type or a pointer type. */
struct term number_cast(struct ir_builder *ir, struct term value, const struct type *type);
/* Of two unsigned numbers. */
struct term number_minimum(struct ir_builder *ir, struct term a, struct term b);
/* OP_DIVIDE or OP_REMAINDER, as in C. */
struct term number_divide(struct ir_builder *ir, enum opcode opcode, struct term a, struct term b,
			  bool is_signed);
struct term number_compare(struct ir_builder *ir, enum operator_kind operation, struct term a,
			   struct term b, bool is_signed);
/* The index of the value's bucket in a histogram. */
struct term number_bucket(struct ir_builder *ir, const struct map *map, struct term value);
/* What an aggregation's entry, at `slot`, reads as. */
struct term number_aggregate(struct ir_builder *ir, const struct map *map, uint32_t slot);

/* From the bits of a float to those of a double. The others take and give doubles. */
struct term float_widen(struct ir_builder *ir, struct term single);
struct term float_from_integer(struct ir_builder *ir, struct term value, bool is_signed);
struct term float_to_integer(struct ir_builder *ir, struct term real, bool is_signed);
struct term float_compare(struct ir_builder *ir, enum operator_kind operation, struct term a,
			  struct term b);
