#include "dwarf/child/places.h"

#include <dwarf.h>

#include "dwarf/child/protocol.h"
#include "util/varint.h"
#include "util/vector.h"

#define MAX_EXTENTS (4 << 20)

struct extent;
typedef VECTOR(struct extent) extent_vector;

/* One of the address ranges of a compilation unit or a function. */
struct extent {
	uint64_t start;
	uint64_t end;
	Dwarf_Die die;
	size_t unit; /* for a unit, its place in `functions` */
};

struct unit_functions {
	bool is_read;
	extent_vector extents;
};

/* libdw's own index needs .debug_aranges, which clang does not write. */
struct line_index {
	struct debug_info *info;
	extent_vector units;
	VECTOR(struct unit_functions) functions;
	size_t extent_count;
	size_t visits;
};

struct line {
	const char *file; /* NULL if unknown */
	uint32_t line;
};

typedef VECTOR(Dwarf_Die) die_vector;

/* A linker gives the address 0 to code that it has dropped. */
static void add_extents(struct line_index *index, extent_vector *extents, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0; index->extent_count < MAX_EXTENTS &&
				 index->visits++ < MAX_VISITS &&
				 (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		if (!start || start >= end)
			continue;
		vector_push(extents, (struct extent){ start, end, *die, index->functions.count });
		index->extent_count++;
	}
}

static int compare_extents(const void *left, const void *right)
{
	return compare_numbers(((const struct extent *)left)->start,
			       ((const struct extent *)right)->start);
}

static int compare_address(const void *key, const void *item)
{
	const uint64_t address = *(const uint64_t *)key;
	const struct extent *extent = item;

	return address < extent->start ? -1 : address >= extent->end;
}

static struct extent *find_extent(const extent_vector *extents, uint64_t address)
{
	return extents->count ? bsearch(&address, extents->items, extents->count,
					sizeof(struct extent), compare_address)
			      : NULL;
}

struct line_index *line_index_new(struct debug_info *info)
{
	struct line_index *index = memory_zeroed(1, sizeof(*index));
	const size_t count = debug_info_unit_count(info);

	index->info = info;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Die die = debug_info_unit(info, i);

		add_extents(index, &index->units, &die);
		vector_push(&index->functions, (struct unit_functions){ 0 });
	}
	vector_sort(&index->units, compare_extents);
	return index;
}

/* A definition can be inside a namespace, a class or another function. */
static void index_functions(struct line_index *index, extent_vector *extents, Dwarf_Die *parent,
			    unsigned int nesting)
{
	if (nesting == DWARF_MAX_NESTING)
		return;
	die_for_each_child(die, parent, &index->visits) {
		const int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram)
			add_extents(index, extents, &die);
		if (tag != DW_TAG_inlined_subroutine && !dwarf_hasattr(&die, DW_AT_declaration))
			index_functions(index, extents, &die, nesting + 1);
	}
}

static bool enter_scope(struct line_index *index, Dwarf_Die *scope, uint64_t address)
{
	if (dwarf_child(scope, scope))
		return false;
	do {
		const int tag = dwarf_tag(scope);

		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(scope, address) > 0)
			return true;
	} while (index->visits++ < MAX_VISITS && dwarf_siblingof(scope, scope) == 0);
	return false;
}

/* The function at `address`, and then those that are inlined into it there. */
static die_vector find_functions(struct line_index *index, struct extent *unit, uint64_t address)
{
	struct unit_functions *functions = &index->functions.items[unit->unit];
	const struct extent *outermost;
	die_vector found = { 0 };
	Dwarf_Die scope;

	index->visits = 0;
	if (!functions->is_read) {
		functions->is_read = true;
		if (debug_info_contents(index->info, unit->unit, &scope))
			index_functions(index, &functions->extents, &scope, 0);
		vector_sort(&functions->extents, compare_extents);
	}
	outermost = find_extent(&functions->extents, address);
	if (!outermost)
		return found;
	scope = outermost->die;
	vector_push(&found, scope);
	for (int nesting = 0; nesting < DWARF_MAX_NESTING && enter_scope(index, &scope, address);
	     nesting++) {
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			vector_push(&found, scope);
	}
	return found;
}

bool line_index_find_function(struct line_index *index, uint64_t address, Dwarf_Die *function)
{
	struct extent *unit = find_extent(&index->units, address);
	die_vector functions = unit ? find_functions(index, unit, address) : (die_vector){ 0 };
	const bool is_found = functions.count;

	if (is_found)
		*function = functions.items[0];
	vector_free(&functions);
	return is_found;
}

static struct line line_at(Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line;

	if (!row || dwarf_lineno(row, &line) || line <= 0)
		return (struct line){ 0 };
	return (struct line){ .file = dwarf_linesrc(row, NULL, NULL), .line = line };
}

static struct line call_of(Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Files *files;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) || !line ||
	    dwarf_getsrcfiles(unit, &files, NULL))
		return (struct line){ 0 };
	return (struct line){ .file = dwarf_filesrc(files, file, NULL, NULL), .line = line };
}

/* Of a long path, the end says the most. */
static void add_place(struct buffer *reply, const char *function, struct line line)
{
	const char *file = line.file ?: "";
	const size_t length = strlen(file);

	function = function ?: "";
	wire_add_bytes(reply, function, strnlen(function, DWARF_MAX_TEXT_LENGTH));
	wire_add_string(reply, length > DWARF_MAX_TEXT_LENGTH
				       ? file + length - DWARF_MAX_TEXT_LENGTH
				       : file);
	wire_add_number(reply, line.line);
}

void line_index_answer(struct line_index *index, uint64_t address, struct buffer *reply)
{
	struct extent *unit = find_extent(&index->units, address);
	die_vector functions;
	struct line line;

	if (!unit)
		return;
	line = line_at(&unit->die, address);
	functions = find_functions(index, unit, address);
	for (size_t i = functions.count; i-- > 1;) {
		add_place(reply, die_symbol_name(&functions.items[i]), line);
		line = call_of(&unit->die, &functions.items[i]);
	}
	add_place(reply, functions.count ? die_symbol_name(&functions.items[0]) : NULL, line);
	vector_free(&functions);
}

void line_index_free(struct line_index *index)
{
	if (!index)
		return;
	vector_for_each(functions, &index->functions)
		vector_free(&functions->extents);
	vector_free(&index->functions);
	vector_free(&index->units);
	free(index);
}
