#include "dwarf/child/types.h"

#include <dwarf.h>
#include <inttypes.h>

#include "util/hash.h"
#include "util/number.h"

#define MAX_DEPTH 24
#define MAX_SIZE (256 * MIB)
#define MAX_NAME_LENGTH 255
#define MAX_STRINGS_SIZE (4 * MIB)
#define MAX_VALUE_NAMES_SIZE 2048
#define MAX_DIMENSIONS 8
#define UNKNOWN_TYPE 1 /* the index of a KIND_OTHER */

struct known_type {
	void *key;
	Dwarf_Die die;
	uint32_t index;
	UT_hash_handle hh;
};

struct definition {
	Dwarf_Die die;
	bool is_ambiguous; /* two of that name differ in size */
	UT_hash_handle hh;
};

static bool is_struct(int tag)
{
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static void index_definitions(struct type_table *table, Dwarf_Die *scope, unsigned int depth)
{
	die_for_each_child(die, scope, &table->visits) {
		const char *name = is_struct(dwarf_tag(&die)) ? dwarf_diename(&die) : NULL;
		struct definition *known;

		if (dwarf_tag(&die) == DW_TAG_namespace && depth < MAX_DEPTH)
			index_definitions(table, &die, depth + 1);
		if (!name || dwarf_hasattr(&die, DW_AT_declaration))
			continue;
		HASH_FIND_STR(table->definitions->by_name, name, known);
		if (known) {
			known->is_ambiguous |= dwarf_bytesize(&known->die) != dwarf_bytesize(&die);
			continue;
		}
		known = memory_copy(&(struct definition){ die }, sizeof(*known));
		HASH_ADD_KEYPTR(hh, table->definitions->by_name, name, strlen(name), known);
	}
}

static bool find_definition(struct type_table *table, Dwarf_Die *declared)
{
	const char *name = dwarf_diename(declared) ?: "";
	const struct definition *found;
	Dwarf_Die unit;

	if (die_follow(declared, DW_AT_signature, declared))
		return true;
	for (size_t i = 0; !table->definitions->is_read && i < debug_info_unit_count(table->info);
	     i++) {
		if (debug_info_contents(table->info, i, &unit))
			index_definitions(table, &unit, 0);
	}
	table->definitions->is_read = true;
	HASH_FIND_STR(table->definitions->by_name, name, found);
	if (found && !found->is_ambiguous)
		*declared = found->die;
	return found && !found->is_ambiguous;
}

uint32_t type_table_add_name(struct type_table *table, const char *text)
{
	const size_t offset = table->strings.length;

	if (!text || !*text || offset > MAX_STRINGS_SIZE)
		return 0;
	buffer_add(&table->strings, text, strnlen(text, MAX_VALUE_NAMES_SIZE));
	buffer_add_char(&table->strings, '\0');
	return offset;
}

static uint32_t push_type(struct type_table *table, struct source_type type)
{
	if (table->types.count >= PROTOTYPE_MAX_TYPES)
		return UNKNOWN_TYPE;
	vector_push(&table->types, type);
	return table->types.count - 1;
}

static enum type_kind kind_of_base(Dwarf_Die *die, uint32_t size)
{
	const uint64_t encoding = die_number(die, DW_AT_encoding, 0);

	if (!size || size > sizeof(uint64_t) || (size & (size - 1)))
		return KIND_OTHER;
	if (size == 1 && strcmp(dwarf_diename(die) ?: "", "char") == 0)
		return KIND_CHAR;
	switch (encoding) {
	case DW_ATE_signed:
	case DW_ATE_signed_char:
		return KIND_SIGNED;
	case DW_ATE_unsigned:
	case DW_ATE_unsigned_char:
	case DW_ATE_UTF:
		return KIND_UNSIGNED;
	case DW_ATE_boolean:
		return KIND_BOOL;
	default:
		return encoding == DW_ATE_float && size >= sizeof(float) ? KIND_FLOAT : KIND_OTHER;
	}
}

static void describe_enum(struct type_table *table, Dwarf_Die *die, struct source_type *type)
{
	struct buffer names = { 0 };
	Dwarf_Die base;

	type->kind = die_follow(die, DW_AT_type, &base) && dwarf_peel_type(&base, &base) == 0
			     ? kind_of_base(&base, type->size)
		     : type->size == sizeof(int) ? KIND_SIGNED
						 : KIND_OTHER;
	die_for_each_child(each, die, &table->visits) {
		const char *name = dwarf_diename(&each);

		if (name && names.length + strlen(name) < MAX_VALUE_NAMES_SIZE / 2)
			buffer_printf(&names, "%s%" PRId64 "=%s", names.length ? "," : "",
				      (int64_t)die_number(&each, DW_AT_const_value, 0), name);
	}
	type->value_names = type_table_add_name(table, buffer_string(&names));
	buffer_free(&names);
}

static uint32_t add_type_of(struct type_table *table, Dwarf_Die *typed, unsigned int depth);

/* Each dimension is an array of the next. */
static uint32_t add_array(struct type_table *table, Dwarf_Die *die, unsigned int depth)
{
	uint32_t index = add_type_of(table, die, depth + 1);
	uint64_t counts[MAX_DIMENSIONS];
	size_t rank = 0;

	die_for_each_child(range, die, &table->visits) {
		if (rank == MAX_DIMENSIONS)
			return UNKNOWN_TYPE;
		counts[rank++] = die_number(&range, DW_AT_count,
					    die_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
	}
	while (rank--) {
		const uint64_t size = counts[rank] * table->types.items[index].size;

		if (counts[rank] > MAX_SIZE || size > MAX_SIZE)
			return UNKNOWN_TYPE;
		index = push_type(table, (struct source_type){ KIND_ARRAY, size, .target = index,
							       .count = counts[rank] });
	}
	return index;
}

/* DWARF 4 may count a bit field's offset from the top of its storage. */
static struct source_member place_member(Dwarf_Die *die, uint64_t size)
{
	const uint64_t width = die_number(die, DW_AT_bit_size, 0);
	uint64_t bit = die_number(die, DW_AT_data_bit_offset,
				  8 * die_number(die, DW_AT_data_member_location, 0));

	if (!width || !size)
		return (struct source_member){ .offset = bit / 8 };
	if (dwarf_hasattr(die, DW_AT_bit_offset))
		bit += 8 * die_number(die, DW_AT_byte_size, size) -
		       die_number(die, DW_AT_bit_offset, 0) - width;
	return (struct source_member){ .offset = bit / (8 * size) * size,
				       .bit_offset = bit % (8 * size),
				       .bit_width = width };
}

/*
 * Whether it is a destructor, or a constructor from a reference to its own class, that does work.
 */
static bool forces_reference(struct type_table *table, Dwarf_Die *method, Dwarf_Die *owner)
{
	const char *name = dwarf_diename(method) ?: "", *own = dwarf_diename(owner) ?: "";
	Dwarf_Die type;

	if (die_number(method, DW_AT_virtuality, 0))
		return true;
	if (die_number(method, DW_AT_artificial, 0) || die_number(method, DW_AT_deleted, 0) ||
	    die_number(method, DW_AT_defaulted, 0) == DW_DEFAULTED_in_class)
		return false;
	if (strlen(name) != strcspn(own, "<") || strncmp(name, own, strlen(name)) != 0)
		return *name == '~';
	die_for_each_child(each, method, &table->visits) {
		if (dwarf_tag(&each) == DW_TAG_formal_parameter &&
		    !dwarf_hasattr(&each, DW_AT_artificial))
			return die_follow(&each, DW_AT_type, &type) &&
			       dwarf_tag(&type) != DW_TAG_pointer_type &&
			       dwarf_tag(&type) != DW_TAG_typedef &&
			       die_follow(&type, DW_AT_type, &type) &&
			       dwarf_peel_type(&type, &type) == 0 && type.addr == owner->addr;
	}
	return false;
}

static void describe_struct(struct type_table *table, Dwarf_Die *die, struct source_type *type,
			    unsigned int depth)
{
	const uint64_t convention = die_number(die, DW_AT_calling_convention, 0);
	VECTOR(struct source_member) members = { 0 };

	die_for_each_child(each, die, &table->visits) {
		const int tag = dwarf_tag(&each);
		struct source_member member;
		uint32_t index;

		if (tag == DW_TAG_subprogram || tag == DW_TAG_inheritance)
			type->is_passed_by_reference |= forces_reference(table, &each, die);
		/* A static member is a declaration, and a virtual base has no fixed place. */
		if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
		    dwarf_hasattr(&each, DW_AT_declaration) ||
		    die_number(&each, DW_AT_virtuality, 0))
			continue;
		index = add_type_of(table, &each, depth + 1);
		member = place_member(&each, table->types.items[index].size);
		member.name = type_table_add_name(table, dwarf_diename(&each));
		member.type = index;
		type->is_passed_by_reference |= table->types.items[index].is_passed_by_reference;
		vector_push(&members, member);
	}
	if (convention)
		type->is_passed_by_reference = convention == DW_CC_pass_by_reference;
	if (table->members.count + members.count <= PROTOTYPE_MAX_MEMBERS) {
		type->kind = KIND_STRUCT;
		type->count = members.count;
		type->first_member = table->members.count;
		vector_for_each(member, &members)
			vector_push(&table->members, *member);
	}
	vector_free(&members);
}

static bool is_pointer(int tag)
{
	return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
	       tag == DW_TAG_rvalue_reference_type;
}

static uint32_t add_new_type(struct type_table *table, Dwarf_Die die, unsigned int depth)
{
	const int tag = dwarf_tag(&die);
	struct source_type type = { KIND_OTHER,
				    .name = type_table_add_name(table, dwarf_diename(&die)) };
	uint64_t size;

	if (is_pointer(tag))
		return push_type(table, (struct source_type){ KIND_POINTER, sizeof(void *),
							      .target = UNKNOWN_TYPE });
	if (tag == DW_TAG_array_type && !dwarf_hasattr(&die, DW_AT_GNU_vector))
		return add_array(table, &die, depth);
	if (is_struct(tag) &&
	    (dwarf_hasattr(&die, DW_AT_declaration) || dwarf_hasattr(&die, DW_AT_signature)) &&
	    !find_definition(table, &die))
		return push_type(table, type);
	size = die_number(&die, DW_AT_byte_size, 0);
	type.size = size <= MAX_SIZE ? size : 0;
	if (tag == DW_TAG_base_type)
		type.kind = kind_of_base(&die, type.size);
	else if (tag == DW_TAG_enumeration_type)
		describe_enum(table, &die, &type);
	else if (is_struct(tag))
		describe_struct(table, &die, &type, depth);
	return push_type(table, type);
}

static uint32_t add_type_of(struct type_table *table, Dwarf_Die *typed, unsigned int depth)
{
	struct known_type *known;
	Dwarf_Die die;

	if (!die_follow(typed, DW_AT_type, &die) || dwarf_peel_type(&die, &die) == 1)
		return 0;
	HASH_FIND_PTR(table->known, &die.addr, known);
	if (known || depth > MAX_DEPTH || table->types.count >= PROTOTYPE_MAX_TYPES)
		return known ? known->index : UNKNOWN_TYPE;
	known = memory_copy(&(struct known_type){ die.addr, die, UNKNOWN_TYPE }, sizeof(*known));
	HASH_ADD_PTR(table->known, key, known);
	known->index = add_new_type(table, die, depth);
	if (table->types.items[known->index].kind == KIND_POINTER)
		vector_push(&table->pointers, known);
	return known->index;
}

uint32_t type_table_add(struct type_table *table, Dwarf_Die *typed)
{
	return add_type_of(table, typed, 0);
}

/* The nearest come first, so a full table loses only those that are many steps away. */
void type_table_follow_pointers(struct type_table *table, size_t depth)
{
	for (size_t next = 0; depth-- && next < table->pointers.count;) {
		for (const size_t end = table->pointers.count; next < end; next++) {
			struct known_type *pointer = table->pointers.items[next];
			const uint32_t target = add_type_of(table, &pointer->die, 0);

			table->types.items[pointer->index].target = target;
		}
	}
}

static void spell(struct buffer *out, Dwarf_Die *typed, unsigned int depth)
{
	static const char *const words[] = {
		[DW_TAG_structure_type] = "struct ",
		[DW_TAG_union_type] = "union ",
		[DW_TAG_enumeration_type] = "enum ",
		[DW_TAG_subroutine_type] = "function",
	};
	Dwarf_Die die;
	size_t tag;

	if (depth > MAX_DEPTH || !die_follow(typed, DW_AT_type, &die)) {
		buffer_add_string(out, "void");
		return;
	}
	tag = dwarf_tag(&die);
	if (dwarf_diename(&die) || (tag < ARRAY_SIZE(words) && words[tag])) {
		buffer_printf(out, "%s%.*s",
			      tag < ARRAY_SIZE(words) && words[tag] ? words[tag] : "",
			      MAX_NAME_LENGTH, dwarf_diename(&die) ?: "");
		return;
	}
	/* A const on the parameter itself says nothing about its value. */
	buffer_add_string(out, tag == DW_TAG_const_type && depth ? "const " : "");
	spell(out, &die, depth + 1);
	if (is_pointer((int)tag) && out->data[out->length - 1] != '*')
		buffer_add_char(out, ' ');
	buffer_add_string(out, tag == DW_TAG_pointer_type ? "*"
			       : is_pointer((int)tag)     ? "&"
			       : tag == DW_TAG_array_type ? "[]"
							  : "");
}

uint32_t type_table_add_spelling(struct type_table *table, Dwarf_Die *typed)
{
	struct buffer text = { 0 };
	uint32_t offset;

	spell(&text, typed, 0);
	offset = type_table_add_name(table, buffer_string(&text));
	buffer_free(&text);
	return offset;
}

struct type_table type_table_start(struct debug_info *info, struct definitions *definitions)
{
	struct type_table table = { info, definitions };

	buffer_add_char(&table.strings, '\0');
	push_type(&table, (struct source_type){ KIND_VOID });
	push_type(&table, (struct source_type){ KIND_OTHER });
	return table;
}

void type_table_finish(struct type_table *table, struct buffer *reply)
{
	buffer_add(reply, table->types.items, table->types.count * sizeof(struct source_type));
	buffer_add(reply, table->members.items,
		   table->members.count * sizeof(struct source_member));
	buffer_add(reply, table->strings.data, table->strings.length);
	hash_release_all(table->known, free);
	vector_free(&table->types);
	vector_free(&table->members);
	vector_free(&table->pointers);
	buffer_free(&table->strings);
}

void definitions_free(struct definitions *definitions)
{
	hash_release_all(definitions->by_name, free);
}
