#include "symbolize/functions.h"

#include "symbolize/probe_places.h"
#include "util/text.h"

/*
 * Nothing calls these, so they have no return address. Unwinders also recognise __restore_rt, where
 * a signal handler returns, by the bytes of its code, which a probe would change.
 */
static bool is_never_called(const struct elf_file *elf, const struct symbol *symbol)
{
	return symbol_is_cold_part(symbol) || (!elf->is_library && symbol->address == elf->entry) ||
	       strcmp(symbol->name, "_start") == 0 || strcmp(symbol->name, "__restore_rt") == 0;
}

void functions_find(struct elf_file *elf, enum function_view view,
		    bool (*matches)(void *context, const struct symbol *symbol), void *context,
		    function_vector *found)
{
	const struct symbol *last = NULL;

	if (view != VIEW_SPAN) {
		vector_for_each(symbol, &elf_file_symbols(elf)->symbols) {
			if (symbol->is_function &&
			    (view == VIEW_ENTRY || !is_never_called(elf, symbol)) &&
			    matches(context, symbol))
				vector_push(found, symbol);
		}
		return;
	}
	vector_for_each(each, elf_file_functions(elf)) {
		if ((last && last->address == (*each)->address) || is_never_called(elf, *each) ||
		    !matches(context, *each))
			continue;
		last = *each;
		vector_push(found, last);
	}
}

static struct function_placement place_at_entry(const struct elf_file *elf,
						const struct symbol *function, bool replaces_return,
						code_address_vector *addresses)
{
	uint64_t address;

	if (!function_find_entry(elf, function, &address))
		return (struct function_placement){ HAZARD_FIRST_INSTRUCTION };
	vector_push(addresses, address);
	return (struct function_placement){ .replaces_return = replaces_return };
}

/* These keep their return address for later, when the kernel has forgotten the real one. */
static bool returns_twice(const char *name)
{
	return text_ends_with(name, "setjmp") || text_ends_with(name, "vfork") ||
	       text_ends_with(name, "getcontext") || text_ends_with(name, "swapcontext");
}

/*
 * The kernel's return probe replaces the return address, and an exception that then passes through
 * the function ends the process. So the return instructions are probed, unless a tail call leaves
 * no place for that. Then only a function with a C name, not a C++ or Rust one, is taken not to
 * throw.
 */
static struct function_placement place_at_return(const struct elf_file *elf, struct code_file *code,
						 const struct symbol *function,
						 code_address_vector *addresses)
{
	if (code && function_find_returns(code, function, addresses))
		return (struct function_placement){ HAZARD_NONE };
	if (text_starts_with(function->name, "_Z") || text_starts_with(function->name, "_R"))
		return (struct function_placement){ HAZARD_THROWS };
	if (returns_twice(function->name))
		return (struct function_placement){ HAZARD_RETURNS_TWICE };
	return place_at_entry(elf, function, true, addresses);
}

struct function_placement function_place_probes(const struct elf_file *elf, struct code_file *code,
						const struct symbol *function,
						enum function_view view,
						code_address_vector *addresses)
{
	return view == VIEW_RETURN ? place_at_return(elf, code, function, addresses)
				   : place_at_entry(elf, function, false, addresses);
}
