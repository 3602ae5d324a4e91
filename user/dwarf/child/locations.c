#include "dwarf/child/locations.h"

#include <dwarf.h>

#include "dwarf/child/protocol.h"

#define WORD_SIZE 8

struct location {
	Dwarf_Die *function;
	Dwarf_Attribute attribute;
	uint64_t entry;
	/* It is one expression for the whole function, which need only hold after the prologue. */
	bool is_single;
};

static bool is_argument_register(uint8_t number)
{
	for (unsigned int i = 0; i < ARGUMENT_REGISTER_COUNT; i++) {
		if (argument_register(i) == number)
			return true;
	}
	return false;
}

static enum value_place use_register(const struct location *location, uint64_t number,
				     int64_t offset, struct operand *word)
{
	if (number >= DWARF_REGISTER_COUNT)
		return PLACE_FLOAT_REGISTER;
	*word = operand_from(OPERAND_VALUE, register_from_dwarf(number), offset);
	return !location->is_single || is_argument_register(word->base) ? PLACE_WORDS
									: PLACE_UNKNOWN;
}

static bool names_register(const Dwarf_Op *operation, uint64_t *number)
{
	*number = operation->atom == DW_OP_regx ? operation->number
						: (uint64_t)operation->atom - DW_OP_reg0;
	return operation->atom == DW_OP_regx ||
	       (operation->atom >= DW_OP_reg0 && operation->atom <= DW_OP_reg31);
}

static bool is_based_on_frame_address(Dwarf_Die *function)
{
	Dwarf_Attribute base;
	Dwarf_Op *operations;
	size_t count;

	return dwarf_getlocation(dwarf_attr(function, DW_AT_frame_base, &base), &operations,
				 &count) == 0 &&
	       count == 1 && operations->atom == DW_OP_call_frame_cfa;
}

/* At the entry, a register's value "on entry" is simply the register's. */
static enum value_place use_entry_value(struct location *location, const Dwarf_Op *operation,
					struct operand *word)
{
	Dwarf_Attribute inner;
	Dwarf_Op *operations;
	uint64_t number;
	size_t count;

	return dwarf_getlocation_attr(&location->attribute, operation, &inner) == 0 &&
			       dwarf_getlocation(&inner, &operations, &count) == 0 && count == 1 &&
			       names_register(operations, &number)
		       ? use_register(location, number, 0, word)
		       : PLACE_UNKNOWN;
}

/* The number that one operation pushes. */
static enum value_place read_number(struct location *location, const Dwarf_Op *operation,
				    struct operand *word)
{
	const uint8_t atom = operation->atom;
	const int64_t number = (int64_t)operation->number;

	if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
		return use_register(location, atom - DW_OP_breg0, number, word);
	if (atom == DW_OP_entry_value || atom == DW_OP_GNU_entry_value)
		return use_entry_value(location, operation, word);
	if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
		*word = operand_from(OPERAND_VALUE, REGISTER_NONE, atom - DW_OP_lit0);
	else if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
		*word = operand_from(OPERAND_VALUE, REGISTER_NONE, number);
	else if (atom == DW_OP_addr)
		*word = operand_from(OPERAND_VALUE, REGISTER_PROGRAM_COUNTER,
				     (int64_t)(number - location->entry));
	/* From the frame address up, the stack is the caller's, and holds what that has passed. */
	else if (atom == DW_OP_fbreg && number >= 0 && number <= INT32_MAX &&
		 is_based_on_frame_address(location->function))
		*word = operand_from(OPERAND_VALUE, REGISTER_STACK_POINTER,
				     FIRST_STACK_ARGUMENT + number);
	else
		return atom == DW_OP_GNU_parameter_ref ? PLACE_OPTIMISED_OUT : PLACE_UNKNOWN;
	return PLACE_WORDS;
}

/* An expression with no pieces. One that does not end in DW_OP_stack_value gives an address. */
static enum value_place read_whole(struct location *location, const Dwarf_Op *operations,
				   size_t count, struct operand *word)
{
	const bool is_value = count && operations[count - 1].atom == DW_OP_stack_value;
	enum value_place place;
	uint64_t number;

	if (!count)
		return PLACE_OPTIMISED_OUT;
	if (count == 1 && names_register(operations, &number))
		return use_register(location, number, 0, word);
	place = read_number(location, operations, word);
	count -= is_value;
	if (place != PLACE_WORDS)
		return place;
	if (count == 2 && operations[1].atom == DW_OP_deref)
		word->form = OPERAND_MEMORY;
	else if (count != 1)
		return PLACE_UNKNOWN;
	return is_value ? PLACE_WORDS : PLACE_INDIRECT;
}

/* Each piece but the last must be a whole word. */
static enum value_place read_pieces(struct location *location, const Dwarf_Op *operations,
				    size_t count, struct operand *words)
{
	size_t start = 0, taken = 0;

	for (size_t end = 0; end < count; end++) {
		enum value_place place;

		if (operations[end].atom != DW_OP_piece)
			continue;
		if (taken == PARAMETER_MAX_WORDS || operations[end].number > WORD_SIZE ||
		    (operations[end].number < WORD_SIZE && end + 1 < count))
			return PLACE_UNKNOWN;
		place = read_whole(location, operations + start, end - start, &words[taken]);
		if (place == PLACE_INDIRECT && words[taken].form == OPERAND_VALUE)
			words[taken].form = OPERAND_MEMORY;
		else if (place != PLACE_WORDS)
			return place == PLACE_INDIRECT ? PLACE_UNKNOWN : place;
		taken++;
		start = end + 1;
	}
	return taken ? PLACE_WORDS : read_whole(location, operations, count, words);
}

void location_at_entry(Dwarf_Die *function, Dwarf_Die *die, uint64_t entry,
		       struct parameter *parameter)
{
	struct location location = { function, .entry = entry };
	Dwarf_Op *operations;
	Dwarf_Word constant;
	size_t count;

	parameter->place = PLACE_UNKNOWN;
	if (dwarf_attr(die, DW_AT_location, &location.attribute)) {
		location.is_single =
			dwarf_getlocation(&location.attribute, &operations, &count) == 0;
		if (dwarf_getlocation_addr(&location.attribute, entry, &operations, &count, 1) > 0)
			parameter->place =
				read_pieces(&location, operations, count, parameter->words);
	} else if (dwarf_attr_integrate(die, DW_AT_const_value, &location.attribute) &&
		   dwarf_formudata(&location.attribute, &constant) == 0) {
		parameter->place = PLACE_WORDS;
		parameter->words[0] = operand_from(OPERAND_VALUE, REGISTER_NONE, (int64_t)constant);
	} else {
		parameter->place = PLACE_OPTIMISED_OUT;
	}
}
