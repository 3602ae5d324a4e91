#include "dwarf/child/parameters.h"

#include <dwarf.h>

#include "dwarf/child/convention.h"
#include "dwarf/child/locations.h"

#define WORD_SIZE 8

typedef VECTOR(Dwarf_Die) die_vector;

/* Returns whether the function takes further arguments that have no names. */
static bool list_parameters(Dwarf_Die *parent, die_vector *found, size_t *visits)
{
	bool is_variadic = false;

	die_for_each_child(die, parent, visits) {
		const int tag = dwarf_tag(&die);

		is_variadic |= tag == DW_TAG_unspecified_parameters;
		/* Go lists its results too. */
		if (tag == DW_TAG_formal_parameter &&
		    !die_number(&die, DW_AT_variable_parameter, 0))
			vector_push(found, die);
		if (tag == DW_TAG_GNU_formal_parameter_pack && dwarf_tag(parent) != tag)
			list_parameters(&die, found, visits);
	}
	return is_variadic;
}

static struct parameter describe(struct type_table *table, Dwarf_Die *die)
{
	return (struct parameter){ type_table_add_name(table, dwarf_diename(die)),
				   type_table_add(table, die), type_table_add_spelling(table, die),
				   PLACE_OPTIMISED_OUT };
}

/* A copy may list its parameters in another order than the source does, and leave some out. */
static void read_parameters(struct type_table *table, Dwarf_Die *function, uint64_t entry,
			    struct prototype *prototype)
{
	Dwarf_Die source = die_origin(*function);
	die_vector declared = { 0 }, compiled = { 0 };

	prototype->takes_more = list_parameters(&source, &declared, &table->visits) ||
				declared.count > PROTOTYPE_MAX_PARAMETERS;
	list_parameters(function, &compiled, &table->visits);
	for (size_t i = 0; i < declared.count && i < PROTOTYPE_MAX_PARAMETERS; i++) {
		struct parameter parameter = describe(table, &declared.items[i]);
		/*
		 * gcc declares hidden parameters that only some of a constructor's variants have.
		 */
		bool exists = !die_number(&declared.items[i], DW_AT_artificial, 0) || !i;

		vector_for_each(die, &compiled) {
			if (die_origin(*die).addr != declared.items[i].addr)
				continue;
			location_at_entry(function, die, entry, &parameter);
			exists = true;
		}
		if (exists)
			prototype->parameters[prototype->parameter_count++] = parameter;
	}
	vector_free(&declared);
	vector_free(&compiled);
}

/* Rust passes scalars and wide references as C does. Its other types have no fixed convention. */
static bool is_passed_as_in_c(const struct type_table *table, const struct parameter *parameter,
			      int language)
{
	const struct source_type *type = &table->types.items[parameter->type];

	return language != DW_LANG_Go &&
	       (language != DW_LANG_Rust || !type_kind_is_compound(type->kind) ||
		table->strings.data[type->name] == '&');
}

/* gcc's ms_abi functions store their arguments in the caller's frame, but only after the entry. */
static bool is_stored_later(const struct parameter *given, const struct parameter *by_convention)
{
	return given->place == PLACE_INDIRECT && given->words[0].base == REGISTER_STACK_POINTER &&
	       (by_convention->place == PLACE_WORDS ||
		by_convention->place == PLACE_FLOAT_REGISTER);
}

/*
 * The convention fills in what DWARF leaves open, unless there is a sign that the compiler has
 * changed how the function is called.
 */
static void apply_convention(const struct type_table *table, int language, bool is_global,
			     bool is_changed, struct prototype *prototype)
{
	struct convention convention = convention_start(table, &prototype->result);
	struct parameter by_convention[PROTOTYPE_MAX_PARAMETERS];

	convention.is_lost |= !is_passed_as_in_c(table, &prototype->result, language);
	for (size_t i = 0; i < prototype->parameter_count; i++) {
		struct parameter *given = &prototype->parameters[i];
		const uint8_t base = given->words[0].base;

		by_convention[i] = *given;
		convention.is_lost |= !is_passed_as_in_c(table, given, language);
		convention_place(&convention, &by_convention[i]);
		is_changed |= (given->place == PLACE_OPTIMISED_OUT && !is_global) ||
			      (given->place == PLACE_WORDS && !convention.is_lost &&
			       base != by_convention[i].words[0].base);
		if (is_stored_later(given, &by_convention[i])) {
			given->place = PLACE_UNKNOWN;
			is_changed = true;
		}
	}
	for (size_t i = 0; !is_changed && i < prototype->parameter_count; i++) {
		if (prototype->parameters[i].place == PLACE_UNKNOWN)
			prototype->parameters[i] = by_convention[i];
	}
}

/* gcc may give a struct's first register alone, or only some of its pieces. */
static void check_words(const struct type_table *table, struct parameter *parameter)
{
	const uint32_t size = table->types.items[parameter->type].size;

	if (parameter->place == PLACE_WORDS &&
	    (size > PARAMETER_MAX_WORDS * WORD_SIZE ||
	     (size > WORD_SIZE && parameter->words[1].form == OPERAND_UNREADABLE)))
		parameter->place = PLACE_UNKNOWN;
}

/*
 * clang puts a constant result into the callers of a local function, and its DWARF does not say so.
 */
static bool is_optimised_by_clang(Dwarf_Die *function, const char *producer)
{
	return strstr(producer, "clang") && (dwarf_hasattr(function, DW_AT_call_all_calls) ||
					     dwarf_hasattr(function, DW_AT_GNU_all_call_sites));
}

void parameters_answer(struct type_table table, Dwarf_Die *function,
		       const struct dwarf_request *request, struct buffer *reply)
{
	const bool is_changed = request->is_copy || die_number(function, DW_AT_calling_convention,
							       DW_CC_normal) != DW_CC_normal;
	struct prototype prototype = { .result = describe(&table, function) };
	Dwarf_Die unit;
	const bool has_unit = dwarf_diecu(function, &unit, NULL, NULL);
	const char *producer = dwarf_formstring(has_unit ? dwarf_attr(&unit, DW_AT_producer,
								      &(Dwarf_Attribute){ 0 })
							 : NULL)
				       ?: "";
	const size_t start = reply->length;

	prototype.may_lack_result =
		is_changed || (!request->is_global && is_optimised_by_clang(function, producer));
	read_parameters(&table, function, request->address, &prototype);
	for (size_t i = 0; i < prototype.parameter_count; i++)
		check_words(&table, &prototype.parameters[i]);
	apply_convention(&table, has_unit ? dwarf_srclang(&unit) : -1, request->is_global,
			 is_changed, &prototype);
	type_table_follow_pointers(&table, request->follows_pointers ? SIZE_MAX : 1);
	prototype.type_count = table.types.count;
	prototype.member_count = table.members.count;
	buffer_add(reply, &prototype, sizeof(prototype));
	type_table_finish(&table, reply);
	/* At this level gcc describes every function as having no parameters. */
	if (strstr(producer, " -g1") && !prototype.parameter_count)
		reply->length = start;
}
