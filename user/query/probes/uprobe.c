#include "query/probes/uprobe.h"

#include <fnmatch.h>
#include <stdio.h>

#include "elf/demangle.h"
#include "query/bpf/operands.h"
#include "query/plan/files.h"
#include "query/plan/matching.h"
#include "symbolize/functions.h"
#include "util/number.h"
#include "util/text.h"

#define MAX_FUNCTION_SITES 16384
#define ARM64_INSTRUCTION_SIZE 4

/* For one probe in one file. */
struct function_search {
	struct file_binding *binding;
	struct probe *probe;
	bool is_return;
	bool has_matched;
	struct suggestion suggestion;
	size_t left_out[HAZARD_COUNT];
};

static void parse_function(struct source *source, const struct probe_parts *parts,
			   struct probe *probe)
{
	const char *name = parts->items[parts->count - 1], *plus = strrchr(name, '+');
	int64_t number = 0;

	if (parts->count == 1 || parts->count > 3 || !*name)
		source_fail(
			source, probe->at,
			"write this probe as %s:PATH:FUNCTION, with a C++ name in double quotes",
			probe->type->name);
	probe->path = parts->count == 3 ? probe_part(parts, 1) : NULL;
	if (plus && number_parse(plus + 1, 0, INT64_MAX, &number))
		probe->name = source_keep(source, string_slice(name, plus - name));
	else if (!number_parse(name, 0, INT64_MAX, &number))
		probe->name = name;
	probe->offset = number;
}

static const struct type *check_entry_argument(struct checker *checker, struct node *node,
					       bool allows_string)
{
	(void)allows_string;
	checker_need_input(checker, INPUT_RAW + node->number);
	return &type_uint64;
}

static const struct type *refuse_argument(struct checker *checker, struct node *node,
					  bool allows_string)
{
	(void)allows_string;
	checker_fail(
		checker, node,
		"the arguments are gone when a function returns; keep them in a @map[tid] from a uprobe");
}

static void bind_place(const struct function_search *search, const char *name, uint64_t address,
		       bool replaces_return)
{
	struct file_binding *binding = search->binding;
	struct probe *probe = search->probe;
	const char *path = probe->path && !is_glob(probe->path) ? probe->path : binding->file->path;
	char suffix[sizeof("+18446744073709551615")] = "";
	struct probe_site **site;
	uint64_t offset;

	if (!elf_file_offset(&binding->elf, address, 1, PF_X, &offset))
		return;
	/* One instruction can have a site for each way of probing it. */
	site = file_binding_site(binding, offset << 2 | search->is_return << 1 | replaces_return);
	if (probe->name && probe->offset)
		snprintf(suffix, sizeof(suffix), "+%ju", (uintmax_t)probe->offset);
	plan_bind(binding->plan, site, probe,
		  string_format("%s:%s:%s%s", probe->type->name, path, name, suffix));
	if ((*site)->function)
		return;
	(*site)->offset = offset;
	(*site)->replaces_return = replaces_return;
	(*site)->has_no_frame = search->is_return && !replaces_return;
	(*site)->function = demangle_symbol(name, true);
	(*site)->function[strnlen((*site)->function, NAME_SIZE - 1)] = '\0';
	vector_push(&binding->file->sites, *site);
}

static bool matches_function(const char *pattern, const char *name)
{
	bool matches = !fnmatch(pattern, name, 0);

	for (int full = 0; !matches && full < 2 && text_starts_with(name, "_Z"); full++) {
		char *readable = demangle_symbol(name, full);

		matches = !fnmatch(pattern, readable, 0);
		free(readable);
	}
	return matches;
}

static bool matches(void *context, const struct symbol *symbol)
{
	struct function_search *search = context;
	const struct probe *probe = search->probe;
	const bool is_match = probe->name ? matches_function(probe->name, symbol->name) &&
						    (!probe->offset || probe->offset < symbol->size)
					  : symbol->address == probe->offset;

	search->has_matched |= is_match;
	if (!search->has_matched && !probe->match_count && probe->name)
		suggestion_consider(&search->suggestion, symbol->name);
	return is_match;
}

static void bind_function(struct function_search *search, const struct symbol *function,
			  enum function_view view)
{
	struct probe *probe = search->probe;
	code_address_vector places = { 0 };
	struct function_placement placement = { HAZARD_NONE };

	if (probe->name && probe->offset)
		vector_push(&places, function->address + probe->offset);
	else
		placement = function_place_probes(&search->binding->elf, search->binding->code,
						  function, view, &places);
	if (placement.hazard != HAZARD_NONE)
		search->left_out[placement.hazard]++;
	else if (!places.count)
		probe->match_count++; /* it never returns, which is no mistake in the script */
	vector_for_each(place, &places)
		bind_place(search, function->name, *place, placement.replaces_return);
	vector_free(&places);
}

static int report_left_out(const struct function_search *search, const struct probe *probe,
			   struct error *error)
{
	static const char *const reasons[HAZARD_COUNT] = {
		[HAZARD_FIRST_INSTRUCTION] =
			"first instruction is one that some kernels run wrongly under a probe; probe its caller",
		[HAZARD_THROWS] =
			"return could only be probed by replacing the return address, which crashes a process if an exception passes; use a uprobe, or probe the function that is called last",
		[HAZARD_RETURNS_TWICE] =
			"return could only be probed by replacing the return address, which crashes a process when it returns a second time; use a uprobe",
	};

	for (size_t i = 0; i < HAZARD_COUNT; i++) {
		const size_t count = search->left_out[i];

		if (count && !probe->match_count)
			return error_set(error, -EINVAL, "this function's %s", reasons[i]);
		if (count)
			notice("warning: %zu function%s in %s left out, whose %s", count,
			       count == 1 ? "" : "s", search->binding->file->path, reasons[i]);
	}
	return 0;
}

/* It refuses a breakpoint inside an instruction and a return probe in Go, which kill a process. */
static int bind_functions(struct file_binding *binding, struct probe *probe, struct error *error)
{
	const bool is_return = probe_type_has(probe->type, PROBE_ON_RETURN);
	const enum function_view view = is_return ? VIEW_RETURN : VIEW_ENTRY;
	struct function_search search = { binding, probe, is_return,
					  .suggestion = { probe->name ? probe->name : "" } };
	function_vector found = { 0 };

	if (is_return && file_binding_code(binding) && code_file_is_go(binding->code))
		return error_set(
			error, -EINVAL,
			"a uretprobe would crash a Go program, which moves its stacks; use a uprobe");
	if (probe->name && probe->offset &&
	    (is_return || HOST_MACHINE == EM_X86_64 || probe->offset % ARM64_INSTRUCTION_SIZE))
		return error_set(
			error, -EINVAL,
			"an offset that is not an instruction's would crash the process, and that cannot be checked here; probe the function's start");
	functions_find(&binding->elf, view, matches, &search, &found);
	vector_for_each(function, &found)
		bind_function(&search, *function, view);
	vector_free(&found);
	if (probe->match_count > MAX_FUNCTION_SITES)
		return error_set(error, -E2BIG,
				 "this matches over %d places in functions; narrow the pattern",
				 MAX_FUNCTION_SITES);
	if (report_left_out(&search, probe, error))
		return -EINVAL;
	if (probe->match_count || (probe->path && is_glob(probe->path)))
		return 0;
	if (search.suggestion.best)
		return error_set(error, -ENOENT,
				 "no function in %s matches this; did you mean `%s`?",
				 binding->file->path, search.suggestion.best);
	return error_set(
		error, -ENOENT,
		"no function in %s matches this; `tracenote query -l 'uprobe:PATH:*'` lists them",
		binding->file->path);
}

const struct probe_type probe_type_uprobe = {
	.name = "uprobe",
	.alias = "u",
	.traits = PROBE_IN_PROCESS | PROBE_IN_FILE | PROBE_ON_FUNCTION | PROBE_IS_LISTED,
	.parse = parse_function,
	.check_argument = check_entry_argument,
	.argument_hint = "use arg0, arg1 and so on",
	.bind_file = bind_functions,
	.program_type = BPF_PROG_TYPE_KPROBE,
	.emit_inputs = emit_function_inputs,
};

const struct probe_type probe_type_uretprobe = {
	.name = "uretprobe",
	.alias = "ur",
	.traits = PROBE_IN_PROCESS | PROBE_IN_FILE | PROBE_ON_FUNCTION | PROBE_ON_RETURN |
		  PROBE_IS_LISTED,
	.parse = parse_function,
	.check_argument = refuse_argument,
	.bind_file = bind_functions,
	.program_type = BPF_PROG_TYPE_KPROBE,
	.emit_inputs = emit_function_inputs,
};
