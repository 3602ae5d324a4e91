/* What BPF has no instruction for: signed division, floats, and the bucket of a histogram. */
#include "query/ir/lowering.h"

#define SIGN_BIT (UINT64_C(1) << 63)
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#define INFINITE UINT64_C(0x7ff0000000000000)

static struct term with(struct lowering *lowering, enum opcode opcode, struct term a, uint64_t b)
{
	return ir_compute(lowering, opcode, a, constant(b));
}

struct term number_extend(struct lowering *lowering, struct term value, uint32_t bits,
			  bool is_signed)
{
	if (bits == 64)
		return value;
	return with(lowering, is_signed ? OP_SHIFT_RIGHT_SIGNED : OP_SHIFT_RIGHT,
		    with(lowering, OP_SHIFT_LEFT, value, 64 - bits), 64 - bits);
}

struct term number_minimum(struct lowering *lowering, struct term a, struct term b)
{
	return ir_select(lowering, ir_compute(lowering, OP_LESS, a, b), a, b);
}

/* All ones for a negative number, and 0 for any other. */
static struct term sign_of(struct lowering *lowering, struct term value)
{
	return with(lowering, OP_SHIFT_RIGHT_SIGNED, value, 63);
}

static struct term apply_sign(struct lowering *lowering, struct term value, struct term sign)
{
	return ir_compute(lowering, OP_SUBTRACT, ir_compute(lowering, OP_XOR, value, sign), sign);
}

struct term number_divide(struct lowering *lowering, enum opcode opcode, struct term a,
			  struct term b, bool is_signed)
{
	struct term sign, other_sign, result;

	if (!is_signed)
		return ir_compute(lowering, opcode, a, b);
	sign = sign_of(lowering, a);
	other_sign = sign_of(lowering, b);
	a = apply_sign(lowering, a, sign);
	result = ir_compute(lowering, opcode, a, apply_sign(lowering, b, other_sign));
	if (opcode == OP_DIVIDE)
		sign = ir_compute(lowering, OP_XOR, sign, other_sign);
	return apply_sign(lowering, result, sign);
}

struct term number_compare(struct lowering *lowering, enum operator_kind operation, struct term a,
			   struct term b, bool is_signed)
{
	const bool swaps = operation == OPERATOR_GREATER || operation == OPERATOR_LESS_OR_EQUAL;
	struct term result;

	if (operation <= OPERATOR_NOT_EQUAL)
		return ir_compute(lowering, operation == OPERATOR_EQUAL ? OP_EQUAL : OP_NOT_EQUAL,
				  a, b);
	result = ir_compute(lowering, is_signed ? OP_LESS_SIGNED : OP_LESS, swaps ? b : a,
			    swaps ? a : b);
	return with(lowering, OP_XOR, result,
		    operation == OPERATOR_LESS_OR_EQUAL || operation == OPERATOR_GREATER_OR_EQUAL);
}

struct term number_bucket(struct lowering *lowering, const struct map *map, struct term value)
{
	struct term bucket;

	if (map->aggregation == FUNCTION_HIST) {
		bucket = with(lowering, OP_BIT_LENGTH, value, 0);
	} else {
		bucket = with(lowering, OP_DIVIDE,
			      with(lowering, OP_ADD, value, -(uint64_t)map->low), map->step);
		bucket = number_minimum(lowering, bucket,
					constant((map->high - map->low) / map->step));
	}
	bucket = with(lowering, OP_ADD, bucket, 1);
	if (!type_orders_signed(map->value) && map->low <= 0)
		return bucket;
	return ir_select(lowering,
			 with(lowering, type_orders_signed(map->value) ? OP_LESS_SIGNED : OP_LESS,
			      value, map->low),
			 constant(0), bucket);
}

/* The double for `magnitude` times 2 to the `power`, rounded towards zero. */
static struct term make_double(struct lowering *lowering, struct term magnitude, struct term power)
{
	const struct term length = with(lowering, OP_BIT_LENGTH, magnitude, 0);
	struct term fraction = ir_compute(lowering, OP_SUBTRACT, constant(64), length);
	struct term exponent;

	fraction = ir_compute(lowering, OP_SHIFT_LEFT, magnitude, fraction);
	fraction = with(lowering, OP_SHIFT_RIGHT, fraction, 63 - FRACTION_BITS);
	/* The fraction still has its leading bit, which adds one to the exponent. */
	exponent = with(lowering, OP_ADD, ir_compute(lowering, OP_ADD, length, power),
			EXPONENT_BIAS - 2);
	exponent = with(lowering, OP_SHIFT_LEFT, exponent, FRACTION_BITS);
	exponent = ir_compute(lowering, OP_ADD, exponent, fraction);
	return ir_select(lowering, ir_not(lowering, magnitude), constant(0), exponent);
}

struct term float_widen(struct lowering *lowering, struct term single)
{
	const uint32_t mark = lowering->top;
	const struct term exponent =
		with(lowering, OP_AND, with(lowering, OP_SHIFT_RIGHT, single, 23), 0xff);
	const struct term fraction = with(lowering, OP_AND, single, 0x7fffff);
	const struct term is_normal = with(lowering, OP_NOT_EQUAL, exponent, 0);
	struct term whole = with(lowering, OP_SHIFT_LEFT, is_normal, 23);
	struct term power = ir_compute(lowering, OP_SUBTRACT, exponent, is_normal);
	struct term result, special;

	whole = ir_compute(lowering, OP_OR, whole, fraction);
	power = with(lowering, OP_SUBTRACT, power, 126 + 23);
	result = make_double(lowering, whole, power);
	special = with(lowering, OP_OR, with(lowering, OP_SHIFT_LEFT, fraction, FRACTION_BITS - 23),
		       INFINITE);
	result = ir_select(lowering, with(lowering, OP_EQUAL, exponent, 0xff), special, result);
	special = with(lowering, OP_AND, with(lowering, OP_SHIFT_LEFT, single, 32), SIGN_BIT);
	return ir_release(lowering, mark, ir_compute(lowering, OP_OR, result, special));
}

struct term float_from_integer(struct lowering *lowering, struct term value, bool is_signed)
{
	const struct term sign = is_signed ? sign_of(lowering, value) : constant(0);
	const struct term real =
		make_double(lowering, apply_sign(lowering, value, sign), constant(0));

	return ir_compute(lowering, OP_OR, real, with(lowering, OP_AND, sign, SIGN_BIT));
}

static struct term is_number(struct lowering *lowering, struct term real)
{
	return with(lowering, OP_LESS, with(lowering, OP_AND, real, ~SIGN_BIT), INFINITE + 1);
}

/* Rounds towards zero. What is out of range gives the nearest end of it, and NaN gives 0. */
struct term float_to_integer(struct lowering *lowering, struct term real, bool is_signed)
{
	const struct term exponent =
		with(lowering, OP_AND, with(lowering, OP_SHIFT_RIGHT, real, FRACTION_BITS), 0x7ff);
	const struct term sign = sign_of(lowering, real);
	const struct term top = with(
		lowering, OP_OR, with(lowering, OP_SHIFT_LEFT, real, 63 - FRACTION_BITS), SIGN_BIT);
	struct term result =
		ir_compute(lowering, OP_SUBTRACT, constant(EXPONENT_BIAS + 63), exponent);
	struct term end = with(lowering, OP_XOR, sign, is_signed ? INT64_MAX : UINT64_MAX);

	result = ir_compute(lowering, OP_SHIFT_RIGHT, top, result);
	result = is_signed ? apply_sign(lowering, result, sign)
			   : ir_compute(lowering, OP_AND, result, end);
	result = ir_select(lowering, with(lowering, OP_LESS, exponent, EXPONENT_BIAS), constant(0),
			   result);
	end = ir_compute(lowering, OP_MULTIPLY, end, is_number(lowering, real));
	return ir_select(lowering,
			 with(lowering, OP_LESS, exponent, EXPONENT_BIAS + 64 - is_signed), result,
			 end);
}

/* A signed number that sorts as the float does, with the two zeros alike. */
static struct term ordinal(struct lowering *lowering, struct term real)
{
	const struct term magnitude = with(lowering, OP_AND, real, ~SIGN_BIT);

	return apply_sign(lowering, magnitude, sign_of(lowering, real));
}

struct term float_compare(struct lowering *lowering, enum operator_kind operation, struct term a,
			  struct term b)
{
	const bool is_inverted = operation == OPERATOR_NOT_EQUAL;
	const struct term left = ordinal(lowering, a), right = ordinal(lowering, b);
	struct term result = number_compare(lowering, is_inverted ? OPERATOR_EQUAL : operation,
					    left, right, true);

	result = ir_compute(lowering, OP_AND, result, is_number(lowering, a));
	result = ir_compute(lowering, OP_AND, result, is_number(lowering, b));
	return with(lowering, OP_XOR, result, is_inverted);
}
