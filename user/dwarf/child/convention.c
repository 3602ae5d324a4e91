#include "dwarf/child/convention.h"

#define WORD_SIZE 8
#define FLOAT_REGISTER_COUNT 8
#define MAX_SIZE_IN_REGISTERS (PARAMETER_MAX_WORDS * WORD_SIZE)
/* arm64 passes a struct of up to this many floats of one size in a register each. */
#define MAX_HOMOGENEOUS_FLOATS 4
#define MAX_SCALARS 256

/* The scalars that a type is made of. */
struct scalars {
	unsigned int visits;
	unsigned int floats;
	uint32_t float_sizes;  /* a bit for each */
	uint8_t integer_words; /* a bit for each of its first words that holds an integer */
	uint8_t float_words;
	bool has_other; /* or one that is not aligned */
};

/* What a value takes. With neither kind of register, it is on the stack. */
struct passing {
	unsigned int integers;
	unsigned int floats;
	bool is_indirect; /* its address is passed */
	bool is_unknown;
};

static void add_scalars(const struct type_table *table, const struct source_type *type,
			uint64_t offset, struct scalars *found)
{
	const uint8_t word = offset < MAX_SIZE_IN_REGISTERS ? 1 << offset / WORD_SIZE : 0;

	if (++found->visits > MAX_SCALARS) {
		found->has_other |= word;
	} else if (type->kind == KIND_STRUCT) {
		for (uint32_t i = 0; i < type->count; i++) {
			const struct source_member *member =
				&table->members.items[type->first_member + i];

			add_scalars(table, &table->types.items[member->type],
				    offset + member->offset, found);
		}
	} else if (type->kind == KIND_ARRAY) {
		const struct source_type *element = &table->types.items[type->target];

		for (uint64_t i = 0; i < type->count && i < MAX_SCALARS; i++)
			add_scalars(table, element, offset + i * element->size, found);
	} else if (type->kind == KIND_OTHER || !type->size || offset % type->size) {
		found->has_other = true;
	} else if (type->kind == KIND_FLOAT) {
		found->floats++;
		found->float_sizes |= type->size;
		found->float_words |= word;
	} else {
		found->integer_words |= word ?: 1;
	}
}

static struct passing classify(const struct type_table *table, const struct source_type *type)
{
	struct scalars found = { 0 };

	if (type->is_passed_by_reference)
		return (struct passing){ 1, .is_indirect = true };
	add_scalars(table, type, 0, &found);
	if (found.has_other || (!found.floats && !found.integer_words))
		return (struct passing){ .is_unknown = true };
	if (!IS_X86 && !found.integer_words && __builtin_popcount(found.float_sizes) == 1 &&
	    type->size <= MAX_HOMOGENEOUS_FLOATS * found.float_sizes)
		return (struct passing){ .floats = type->size / found.float_sizes };
	if (type->size > MAX_SIZE_IN_REGISTERS)
		return (struct passing){ !IS_X86, .is_indirect = !IS_X86 };
	if (!IS_X86)
		return (struct passing){ (type->size + WORD_SIZE - 1) / WORD_SIZE };
	return (struct passing){ __builtin_popcount(found.integer_words),
				 __builtin_popcount(found.float_words & ~found.integer_words) };
}

struct convention convention_start(const struct type_table *table, struct parameter *result)
{
	const struct source_type *type = &table->types.items[result->type];
	const struct passing passing = classify(table, type);
	const bool is_in_memory = passing.is_indirect || (!passing.integers && !passing.floats);

	if (type->kind == KIND_VOID)
		return (struct convention){ table };
	result->place = passing.floats ? PLACE_FLOAT_REGISTER
			: is_in_memory ? PLACE_UNKNOWN
				       : PLACE_WORDS;
	result->words[0] = operand_in_register(REGISTER_RESULT);
	/*
	 * x86-64 passes the result's address as a first argument, and arm64 in a register of its
	 * own.
	 */
	return (struct convention){ table, IS_X86 && is_in_memory,
				    .is_lost = IS_X86 && passing.is_unknown };
}

void convention_place(struct convention *convention, struct parameter *parameter)
{
	const struct source_type *type = &convention->table->types.items[parameter->type];
	const struct passing passing = classify(convention->table, type);
	const int64_t on_stack = FIRST_STACK_ARGUMENT + (int64_t)convention->stack;
	const bool fits = (passing.integers || passing.floats) &&
			  convention->integers + passing.integers <= ARGUMENT_REGISTER_COUNT &&
			  convention->floats + passing.floats <= FLOAT_REGISTER_COUNT;

	convention->is_lost |= passing.is_unknown;
	if (convention->is_lost) {
		parameter->place = PLACE_UNKNOWN;
	} else if (fits) {
		parameter->place = passing.floats        ? PLACE_FLOAT_REGISTER
				   : passing.is_indirect ? PLACE_INDIRECT
							 : PLACE_WORDS;
		for (unsigned int i = 0; i < passing.integers; i++)
			parameter->words[i] =
				operand_in_register(argument_register(convention->integers++));
		convention->floats += passing.floats;
	} else {
		parameter->place = PLACE_INDIRECT;
		parameter->words[0] =
			operand_from(passing.is_indirect ? OPERAND_MEMORY : OPERAND_VALUE,
				     REGISTER_STACK_POINTER, on_stack);
		convention->stack += passing.is_indirect
					     ? WORD_SIZE
					     : (type->size + WORD_SIZE - 1) / WORD_SIZE * WORD_SIZE;
		/* Once a value has not fitted, arm64 uses no more registers of its kind. */
		if (!IS_X86 && passing.integers)
			convention->integers = ARGUMENT_REGISTER_COUNT;
		if (!IS_X86 && passing.floats)
			convention->floats = FLOAT_REGISTER_COUNT;
	}
}
