/* An ELF file's functions: their names, instructions, call frame information and lines. */
#include "disasm/function.h"
#include "dwarf/child/server.h"
#include "dwarf/lines.h"
#include "dwarf/unwind.h"
#include "elf/demangle.h"
#include "fuzz.h"

#define MAX_FUNCTIONS 32
#define MAX_STEPS 4

static void examine(struct code_file *code, const struct symbol *function, struct stack_copy *stack)
{
	const uint64_t middle = function->address + function->size / 2;
	place_vector places = code_file_places(code, middle);
	struct unwinding unwinding = unwind_start(stack);
	function_probe_vector probes = { 0 };
	enum unwind_result result = UNWOUND;

	free(demangle_function(function->name));
	function_find_probes(code, function, &probes);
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
	const function_vector *functions = code ? elf_file_functions(&code->elf) : NULL;

	for (size_t i = 0; functions && i < functions->count && i < MAX_FUNCTIONS; i++)
		examine(code, functions->items[i], &stack);
	code_file_close(code);
	dwarf_server_free(files.reader.local_server);
	return 0;
}
