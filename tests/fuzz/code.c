/*
 * An ELF file's functions: their names, instructions, parameters, call frame information and lines.
 */
#include "dwarf/child/server.h"
#include "dwarf/lines.h"
#include "dwarf/prototype.h"
#include "dwarf/unwind.h"
#include "fuzz.h"
#include "symbolize/inlining.h"
#include "symbolize/placement.h"

#define MAX_FUNCTIONS 32
#define MAX_STEPS 4

static bool matches_all(void *context, const char *name)
{
	return !context && name;
}

static void examine(struct function_finder *finder, const struct found_function *found,
		    struct stack_copy *stack)
{
	struct code_file *code = finder->code;
	const struct symbol *function = &found->symbol;
	struct function_type type = code_file_function_type(
		code, (struct prototype_request){ function, .follows_pointers = true });
	const uint64_t middle = function->address + function->size / 2;
	place_vector places = code_file_places(code, middle);
	struct unwinding unwinding = unwind_start(stack);
	function_probe_vector probes = { 0 };
	enum unwind_result result = UNWOUND;

	free(demangle_function(function->name));
	function_place_probes(finder, found, &probes);
	function_check_address(code, function, middle);
	function_type_free(&type);
	code_file_caller_rule(code, middle);
	unwinding.address = middle;
	for (int i = 0; i < MAX_STEPS && result == UNWOUND; i++) {
		struct call_frame *frame = code_file_frame(code, unwinding.address);

		result = unwind_step(&unwinding, frame);
		free(frame);
	}
	places_free(&places);
	vector_free(&probes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The input is the stack too, and every register points at its start. */
	struct stack_copy stack = { .bytes = { (char *)data, size } };
	struct code_files files = { .reader.local_server = dwarf_server_new() };
	struct code_file *code =
		code_file_open(&files, file_holding(data, size), "/nowhere/input", NULL);
	struct function_finder finder = { code ? &code->elf : NULL, code, size % (VIEW_SPAN + 1),
					  .matches = matches_all };

	if (code) {
		functions_find(&finder);
		functions_remark_on_inlining(&finder);
	}
	for (size_t i = 0; i < finder.found.count && i < MAX_FUNCTIONS; i++)
		examine(&finder, &finder.found.items[i], &stack);
	function_finder_free(&finder);
	code_file_close(code);
	dwarf_server_free(files.reader.local_server);
	return 0;
}
