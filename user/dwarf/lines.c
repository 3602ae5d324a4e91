#include "dwarf/lines.h"

#include "elf/demangle.h"
#include "elf/symbols.h"
#include "util/varint.h"

static struct source_place read_place(struct cursor *reply)
{
	struct source_place place = { cursor_optional_string(reply) };

	place.file = cursor_optional_string(reply);
	place.line = cursor_number(reply);
	return place;
}

place_vector code_file_places(struct code_file *code, uint64_t address)
{
	const struct symbol *symbol = elf_file_function_at(&code->elf, address);
	struct source_place *outermost;
	place_vector places = { 0 };
	struct buffer reply = { 0 };
	struct cursor rest;

	if (code_file_has_dwarf(code))
		code_file_ask(code,
			      (struct dwarf_request){ DWARF_REQUEST_PLACES, .address = address },
			      &reply);
	/* An empty reply reads as one unknown place. */
	rest = cursor_over(reply.data, reply.length);
	do
		vector_push(&places, read_place(&rest));
	while (cursor_left(&rest) && !rest.failed && places.count <= DWARF_MAX_NESTING);
	buffer_free(&reply);
	/* A symbol has the function's full name, except that a cold part has a name of its own. */
	outermost = &places.items[places.count - 1];
	if (symbol && !(outermost->function && symbol_is_cold_part(symbol)))
		string_replace(&outermost->function, string_copy(symbol->name));
	vector_for_each(place, &places) {
		if (place->function)
			string_replace(&place->function, demangle_function(place->function));
	}
	return places;
}

void places_free(place_vector *places)
{
	vector_for_each(place, places) {
		free(place->function);
		free(place->file);
	}
	vector_free(places);
}

bool code_file_visit_inlined(struct code_file *code,
			     void (*visit)(void *context, const struct inlined_function *function),
			     void *context)
{
	struct cursor rest;
	bool is_whole;

	if (!code->inlined.length && code_file_has_dwarf(code) &&
	    code_file_ask(code, (struct dwarf_request){ DWARF_REQUEST_INLINED }, &code->inlined))
		elf_file_charge(&code->elf, code->inlined.length);
	rest = cursor_over(code->inlined.data, code->inlined.length);
	is_whole = cursor_number(&rest);
	while (cursor_left(&rest) && !rest.failed) {
		char *symbol = cursor_string(&rest);
		struct inlined_function function = { symbol, cursor_number(&rest) };

		function.address = cursor_number(&rest);
		visit(context, &function);
		free(symbol);
	}
	return is_whole;
}
