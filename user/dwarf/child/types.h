/* Collects the types that a prototype needs, in the form that they are sent in. */
#pragma once

#include "dwarf/child/debug_info.h"
#include "dwarf/child/prototype_wire.h"

/* The structs that a file defines, for units that only declare them. Zeroed, it is not read yet. */
struct definitions {
	struct definition *by_name;
	bool is_read;
};

/* Make one with type_table_start. */
struct type_table {
	struct debug_info *info;
	struct definitions *definitions;
	VECTOR(struct source_type) types;
	VECTOR(struct source_member) members;
	struct buffer strings;
	struct known_type *known;
	VECTOR(struct known_type *) pointers; /* whose targets may not have been added yet */
	size_t visits;
};

struct type_table type_table_start(struct debug_info *info, struct definitions *definitions);
/* Adds the type of a parameter, a member or the like, and returns its index. */
uint32_t type_table_add(struct type_table *table, Dwarf_Die *typed);
/* Adds what the pointers so far lead to, for `depth` steps or until the table is full. */
void type_table_follow_pointers(struct type_table *table, size_t depth);
/* These two return an offset in the strings. `text` may be NULL. */
uint32_t type_table_add_name(struct type_table *table, const char *text);
uint32_t type_table_add_spelling(struct type_table *table, Dwarf_Die *typed);
/* Appends it to a reply, and frees it. */
void type_table_finish(struct type_table *table, struct buffer *reply);
void definitions_free(struct definitions *definitions);
