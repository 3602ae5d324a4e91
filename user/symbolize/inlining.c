#include "symbolize/inlining.h"

#include <inttypes.h>

#include "dwarf/lines.h"
#include "elf/go.h"

#define MAX_LISTED 3

struct listing {
	struct function_finder *finder;
	code_address_vector addresses; /* of those that were found, in order */
	struct buffer text;
	size_t count;
};

static int compare_addresses(const void *left, const void *right)
{
	return compare_numbers(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void add_name(struct listing *listing, const char *symbol)
{
	char *name = demangle_function(symbol);

	buffer_printf(&listing->text, "%s%s", listing->text.length ? ", " : "", name);
	free(name);
}

/* DWARF may have only the last part of a C++ name, so a function is also known by its address. */
static void add_if_wanted(void *context, const struct inlined_function *function)
{
	struct listing *listing = context;
	const code_address_vector *found = &listing->addresses;

	if (!(found->count && bsearch(&function->address, found->items, found->count,
				      sizeof(uint64_t), compare_addresses)) &&
	    !listing->finder->matches(listing->finder->context, function->symbol))
		return;
	if (listing->count++ >= MAX_LISTED)
		return;
	add_name(listing, function->symbol);
	buffer_printf(&listing->text, " (%" PRIu64 " inlined cop%s)", function->copies,
		      function->copies == 1 ? "y" : "ies");
}

void functions_remark_on_inlining(struct function_finder *finder)
{
	struct listing listing = { finder };
	const char *split = NULL;
	bool is_whole;

	vector_for_each(function, &finder->found) {
		vector_push(&listing.addresses, function->symbol.address);
		split = function->role == ROLE_PART ? function->symbol.name : split;
	}
	vector_sort(&listing.addresses, compare_addresses);
	is_whole = code_file_visit_inlined(finder->code, add_if_wanted, &listing);
	if (listing.count > MAX_LISTED)
		buffer_printf(&listing.text, " and %zu more", listing.count - MAX_LISTED);
	if (listing.count) {
		function_finder_remark(
			finder,
			string_format(
				"inlined calls are missed%s, of %s; build with %s, or trace the callers",
				split ? " unless they go on to a part that was split off" : "",
				buffer_string(&listing.text),
				elf_file_is_go(finder->elf) ? "-gcflags=-l" : "-fno-inline"));
	} else if (!is_whole && split) {
		add_name(&listing, split);
		function_finder_remark(
			finder,
			string_format(
				"the compiler has split %s to inline its start, and calls that end there are missed; build with -fno-partial-inlining",
				buffer_string(&listing.text)));
	} else if (!is_whole && finder->found.count && code_file_has_dwarf(finder->code)) {
		function_finder_remark(
			finder,
			string_copy(
				"inlined calls may be missed, as not all of the DWARF could be read in time or found; check for .dwo files"));
	}
	buffer_free(&listing.text);
	vector_free(&listing.addresses);
}
