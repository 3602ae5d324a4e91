#include "query/ir/numbers.h"

#define TOP_BIT (WORD_BITS - 1)
/* The layout of a double. */
#define FRACTION_BITS 52
#define EXPONENT_MASK 0x7ff
#define EXPONENT_BIAS 1023
#define INFINITE ((uint64_t)EXPONENT_MASK << FRACTION_BITS)
/* And of a float. */
#define SINGLE_BITS 32
#define SINGLE_FRACTION_BITS 23
#define SINGLE_FRACTION_MASK ((1 << SINGLE_FRACTION_BITS) - 1)
#define SINGLE_EXPONENT_MASK 0xff
#define SINGLE_EXPONENT_BIAS 127

static struct term with(struct ir_builder *ir, enum opcode opcode, struct term a, uint64_t b)
{
	return ir_compute(ir, opcode, a, constant(b));
}

struct term number_extend(struct ir_builder *ir, struct term value, uint32_t bits, bool is_signed)
{
	if (bits == WORD_BITS)
		return value;
	return with(ir, is_signed ? OP_SHIFT_RIGHT_SIGNED : OP_SHIFT_RIGHT,
		    with(ir, OP_SHIFT_LEFT, value, WORD_BITS - bits), WORD_BITS - bits);
}

struct term number_cast(struct ir_builder *ir, struct term value, const struct type *type)
{
	return type->is_bool ? with(ir, OP_NOT_EQUAL, value, 0)
			     : number_extend(ir, value, 8 * type->size, type->is_signed);
}

struct term number_minimum(struct ir_builder *ir, struct term a, struct term b)
{
	return ir_select(ir, ir_compute(ir, OP_LESS, a, b), a, b);
}

/* All ones for a negative number, and 0 for any other. */
static struct term sign_of(struct ir_builder *ir, struct term value)
{
	return with(ir, OP_SHIFT_RIGHT_SIGNED, value, TOP_BIT);
}

static struct term apply_sign(struct ir_builder *ir, struct term value, struct term sign)
{
	return ir_compute(ir, OP_SUBTRACT, ir_compute(ir, OP_XOR, value, sign), sign);
}

struct term number_divide(struct ir_builder *ir, enum opcode opcode, struct term a, struct term b,
			  bool is_signed)
{
	struct term sign, other_sign, result;

	if (!is_signed)
		return ir_compute(ir, opcode, a, b);
	sign = sign_of(ir, a);
	other_sign = sign_of(ir, b);
	a = apply_sign(ir, a, sign);
	result = ir_compute(ir, opcode, a, apply_sign(ir, b, other_sign));
	if (opcode == OP_DIVIDE)
		sign = ir_compute(ir, OP_XOR, sign, other_sign);
	return apply_sign(ir, result, sign);
}

struct term number_compare(struct ir_builder *ir, enum operator_kind operation, struct term a,
			   struct term b, bool is_signed)
{
	const bool swaps = operation == OPERATOR_GREATER || operation == OPERATOR_LESS_OR_EQUAL;
	struct term result;

	if (operator_is_equality(operation))
		return ir_compute(ir, operation == OPERATOR_EQUAL ? OP_EQUAL : OP_NOT_EQUAL, a, b);
	result = ir_compute(ir, is_signed ? OP_LESS_SIGNED : OP_LESS, swaps ? b : a, swaps ? a : b);
	return with(ir, OP_XOR, result,
		    operation == OPERATOR_LESS_OR_EQUAL || operation == OPERATOR_GREATER_OR_EQUAL);
}

struct term number_bucket(struct ir_builder *ir, const struct map *map, struct term value)
{
	struct term bucket;

	if (map->bits) {
		const struct term dropped =
			with(ir, OP_BIT_LENGTH, with(ir, OP_SHIFT_RIGHT, value, map->bits + 1), 0);

		bucket = ir_compute(ir, OP_SHIFT_RIGHT, value, dropped);
		bucket =
			ir_compute(ir, OP_ADD, bucket, with(ir, OP_SHIFT_LEFT, dropped, map->bits));
	} else if (map->aggregation == AGGREGATION_HIST) {
		bucket = with(ir, OP_BIT_LENGTH, value, 0);
	} else {
		bucket = with(ir, OP_DIVIDE, with(ir, OP_ADD, value, -(uint64_t)map->low),
			      map->step);
		bucket = number_minimum(ir, bucket, constant((map->high - map->low) / map->step));
	}
	bucket = with(ir, OP_ADD, bucket, 1);
	if (!type_orders_signed(map->value) && map->low <= 0)
		return bucket;
	return ir_select(ir,
			 with(ir, type_orders_signed(map->value) ? OP_LESS_SIGNED : OP_LESS, value,
			      map->low),
			 constant(0), bucket);
}

struct term number_aggregate(struct ir_builder *ir, const struct map *map, uint32_t slot)
{
	const struct term updates = in_slot(slot + WORD);
	struct term extreme;

	if (!map_counts_updates(map))
		return in_slot(slot);
	if (map->aggregation == AGGREGATION_AVG)
		return number_divide(ir, OP_DIVIDE, in_slot(slot), updates,
				     type_orders_signed(map->value));
	extreme = ir_compute(ir, OP_XOR, in_slot(slot), constant(map_extreme_mask(map)));
	return ir_select(ir, ir_not(ir, updates), constant(0), extreme);
}

/* The double for `magnitude` times 2 to the `power`, rounded towards zero. */
static struct term make_double(struct ir_builder *ir, struct term magnitude, struct term power)
{
	const struct term length = with(ir, OP_BIT_LENGTH, magnitude, 0);
	struct term fraction = ir_compute(ir, OP_SUBTRACT, constant(WORD_BITS), length);
	struct term exponent;

	fraction = ir_compute(ir, OP_SHIFT_LEFT, magnitude, fraction);
	fraction = with(ir, OP_SHIFT_RIGHT, fraction, TOP_BIT - FRACTION_BITS);
	/* The fraction still has its leading bit, which adds one to the exponent. */
	exponent = with(ir, OP_ADD, ir_compute(ir, OP_ADD, length, power), EXPONENT_BIAS - 2);
	exponent = with(ir, OP_SHIFT_LEFT, exponent, FRACTION_BITS);
	exponent = ir_compute(ir, OP_ADD, exponent, fraction);
	return ir_select(ir, ir_not(ir, magnitude), constant(0), exponent);
}

struct term float_widen(struct ir_builder *ir, struct term single)
{
	const uint32_t mark = ir->top;
	const struct term exponent =
		with(ir, OP_AND, with(ir, OP_SHIFT_RIGHT, single, SINGLE_FRACTION_BITS),
		     SINGLE_EXPONENT_MASK);
	const struct term fraction = with(ir, OP_AND, single, SINGLE_FRACTION_MASK);
	const struct term is_normal = with(ir, OP_NOT_EQUAL, exponent, 0);
	struct term whole = with(ir, OP_SHIFT_LEFT, is_normal, SINGLE_FRACTION_BITS);
	struct term power = ir_compute(ir, OP_SUBTRACT, exponent, is_normal);
	struct term result, special;

	whole = ir_compute(ir, OP_OR, whole, fraction);
	power = with(ir, OP_SUBTRACT, power, SINGLE_EXPONENT_BIAS - 1 + SINGLE_FRACTION_BITS);
	result = make_double(ir, whole, power);
	special = with(ir, OP_OR,
		       with(ir, OP_SHIFT_LEFT, fraction, FRACTION_BITS - SINGLE_FRACTION_BITS),
		       INFINITE);
	result = ir_select(ir, with(ir, OP_EQUAL, exponent, SINGLE_EXPONENT_MASK), special, result);
	special = with(ir, OP_AND, with(ir, OP_SHIFT_LEFT, single, SINGLE_BITS), SIGN_BIT);
	return ir_release(ir, mark, ir_compute(ir, OP_OR, result, special));
}

struct term float_from_integer(struct ir_builder *ir, struct term value, bool is_signed)
{
	const struct term sign = is_signed ? sign_of(ir, value) : constant(0);
	const struct term real = make_double(ir, apply_sign(ir, value, sign), constant(0));

	return ir_compute(ir, OP_OR, real, with(ir, OP_AND, sign, SIGN_BIT));
}

static struct term is_not_nan(struct ir_builder *ir, struct term real)
{
	return with(ir, OP_LESS, with(ir, OP_AND, real, ~SIGN_BIT), INFINITE + 1);
}

/* Rounds towards zero. What is out of range gives the nearest end of it, and NaN gives 0. */
struct term float_to_integer(struct ir_builder *ir, struct term real, bool is_signed)
{
	const struct term exponent =
		with(ir, OP_AND, with(ir, OP_SHIFT_RIGHT, real, FRACTION_BITS), EXPONENT_MASK);
	const struct term sign = sign_of(ir, real);
	const struct term top =
		with(ir, OP_OR, with(ir, OP_SHIFT_LEFT, real, TOP_BIT - FRACTION_BITS), SIGN_BIT);
	struct term result =
		ir_compute(ir, OP_SUBTRACT, constant(EXPONENT_BIAS + TOP_BIT), exponent);
	struct term end = with(ir, OP_XOR, sign, is_signed ? INT64_MAX : UINT64_MAX);

	result = ir_compute(ir, OP_SHIFT_RIGHT, top, result);
	result = is_signed ? apply_sign(ir, result, sign) : ir_compute(ir, OP_AND, result, end);
	result = ir_select(ir, with(ir, OP_LESS, exponent, EXPONENT_BIAS), constant(0), result);
	end = ir_compute(ir, OP_MULTIPLY, end, is_not_nan(ir, real));
	return ir_select(ir, with(ir, OP_LESS, exponent, EXPONENT_BIAS + WORD_BITS - is_signed),
			 result, end);
}

/* A signed number that sorts as the float does, with the two zeros alike. */
static struct term ordinal(struct ir_builder *ir, struct term real)
{
	const struct term magnitude = with(ir, OP_AND, real, ~SIGN_BIT);

	return apply_sign(ir, magnitude, sign_of(ir, real));
}

struct term float_compare(struct ir_builder *ir, enum operator_kind operation, struct term a,
			  struct term b)
{
	const bool is_inverted = operation == OPERATOR_NOT_EQUAL;
	const struct term left = ordinal(ir, a), right = ordinal(ir, b);
	struct term result =
		number_compare(ir, is_inverted ? OPERATOR_EQUAL : operation, left, right, true);

	result = ir_compute(ir, OP_AND, result, is_not_nan(ir, a));
	result = ir_compute(ir, OP_AND, result, is_not_nan(ir, b));
	return with(ir, OP_XOR, result, is_inverted);
}
