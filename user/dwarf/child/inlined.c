#include "dwarf/child/inlined.h"

#include <dwarf.h>
#include <unistd.h>

#include "dwarf/child/protocol.h"
#include "os/clock.h"
#include "util/hash.h"
#include "util/varint.h"

/* Well within the tracer's limit, so that a large file's other DWARF is not given up. */
#define MAX_TIME (3 * SECOND)

struct function {
	void *key; /* of its abstract entry */
	Dwarf_Die die;
	uint64_t copies;
	uint64_t address;
	UT_hash_handle hh;
};

struct census {
	struct function *functions;
	size_t visits;
};

static struct function *find_function(struct census *census, Dwarf_Die die)
{
	struct function *function;

	die = die_origin(die);
	HASH_FIND_PTR(census->functions, &die.addr, function);
	if (!function) {
		function = memory_copy(&(struct function){ die.addr, die }, sizeof(*function));
		HASH_ADD_PTR(census->functions, key, function);
	}
	return function;
}

/* gcc splits a function and may then put it together again. That call is at the declaration. */
static bool is_own_part(Dwarf_Die *inlined)
{
	return die_number(inlined, DW_AT_call_line, 0) == die_number(inlined, DW_AT_decl_line, 1) &&
	       die_number(inlined, DW_AT_call_column, 0) ==
		       die_number(inlined, DW_AT_decl_column, 1) &&
	       die_number(inlined, DW_AT_call_file, 0) == die_number(inlined, DW_AT_decl_file, 0);
}

/* 0 for a function that has no code, or whose code the linker has dropped. */
static uint64_t first_address(Dwarf_Die *function)
{
	Dwarf_Addr base, start, end;

	return dwarf_ranges(function, 0, &base, &start, &end) > 0 ? start : 0;
}

static void visit_children(struct census *census, Dwarf_Die *parent, unsigned int nesting)
{
	die_for_each_child(die, parent, &census->visits) {
		const int tag = dwarf_tag(&die);
		const uint64_t address = tag == DW_TAG_subprogram ? first_address(&die) : 0;

		if (address && dwarf_hasattr(&die, DW_AT_abstract_origin))
			find_function(census, die)->address = address;
		if (tag == DW_TAG_inlined_subroutine && !is_own_part(&die))
			find_function(census, die)->copies++;
		if (nesting < DWARF_MAX_NESTING &&
		    (address || tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
		     tag == DW_TAG_namespace || tag == DW_TAG_structure_type ||
		     tag == DW_TAG_class_type))
			visit_children(census, &die, nesting + 1);
	}
}

void inlined_answer(struct debug_info *info, struct buffer *reply)
{
	const size_t count = debug_info_unit_count(info), flag = reply->length;
	const uint64_t deadline = clock_cpu_time(getpid()) + MAX_TIME;
	struct census census = { 0 };
	bool is_whole = count;

	for (size_t i = 0; i < count; i++) {
		Dwarf_Die unit;

		census.visits = 0;
		if (clock_cpu_time(getpid()) < deadline && debug_info_contents(info, i, &unit))
			visit_children(&census, &unit, 0);
		else
			is_whole = false;
	}
	wire_add_number(reply, is_whole);
	for (struct function *each = census.functions; each; each = each->hh.next) {
		const char *name = each->copies ? die_symbol_name(&each->die) : NULL;

		if (reply->length > DWARF_MAX_REPLY_SIZE - 2 * DWARF_MAX_TEXT_LENGTH) {
			reply->data[flag] = false;
		} else if (name) {
			wire_add_bytes(reply, name, strnlen(name, DWARF_MAX_TEXT_LENGTH));
			wire_add_number(reply, each->copies);
			wire_add_number(reply, each->address);
		}
	}
	hash_release_all(census.functions, free);
}
