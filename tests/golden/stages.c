/*
 * Prints what one stage of the query compiler makes of a script, with no kernel and no process.
 *
 * Usage: stages tree|types|ir|error [--replay] [--late] SCRIPT [PARAMETER]...
 *
 * The script is bound to the tracepoints below, and each probe on a function gets one site.
 * --replay compiles as for a trace. --late adds the tracepoints after a first compilation, as when
 * a library is loaded while the query runs.
 */
#include <stdio.h>

#include "print.h"
#include "query/builtins/table.h"
#include "query/parse/parse.h"
#include "query/probes/table.h"

#define MAX_ARGUMENTS 4

static const struct example {
	const char *name;
	enum tracepoint_type type;
	const char *template;
	const char *arguments[MAX_ARGUMENTS];
	const char *spans[2];
	bool is_function;
} examples[] = {
	{ "order", TYPE_EVENT, "%d %s %g %llu", { "id", "name", "total", "size" } },
	{ "slice", TYPE_EVENT, "%.*s %.4s %hhu", { "length", "bytes", "code", "a + b" } },
	{ "tick", TYPE_EVENT, "tick" },
	{ "pay", TYPE_ENTRY, "%d %s", { "id", "card" }, { "pay" } },
	{ "paid", TYPE_EXIT, "%d", { "status" }, { "pay" } },
	{ "ship", TYPE_ENTRY, "%u", { "box" }, { "ship" } },
	{ "lost", TYPE_EXCEPTION_EXIT, "lost", { NULL }, { "ship", "wrap" } },
	{ "wrap", TYPE_ENTRY, "wrap", { NULL }, { "wrap" } },
	{ "call", TYPE_ENTRY, "", { NULL }, { "call" }, true },
	{ "return", TYPE_EXIT, "", { NULL }, { "call" }, true },
};

static const struct site *add_example(struct catalog *catalog, struct object *object,
				      const struct example *example)
{
	struct site_draft draft = { .site.type = example->type,
				    .tracepoint.type = example->type,
				    .component = string_copy("shop"),
				    .name = string_copy(example->name),
				    .id = -1 };
	struct site *site = &draft.site;

	for (size_t i = 0; i < ARRAY_SIZE(example->spans) && example->spans[i]; i++)
		vector_push(&draft.tracepoint.spans, string_copy(example->spans[i]));
	site_draft_set_template(&draft, string_copy(example->template));
	site->operand_count = site->parsed.argument_count;
	site->operands = memory_zeroed(MAX_ARGUMENTS, sizeof(*site->operands));
	for (size_t i = 0; i < site->parsed.argument_count; i++) {
		site->arguments[i] = (struct argument){ string_copy(example->arguments[i]),
							site->parsed.kinds[i], i };
		site->operands[i].size = WORD;
	}
	if (example->is_function)
		site_draft_add_stack_pointer(&draft);
	return catalog_add_site(catalog, object, &draft);
}

static bool compile(struct plan *plan, struct catalog *catalog, bool is_late, struct error *error)
{
	struct object *object = catalog_add_object(catalog, "/bin/shop", -1);

	if (plan_bind_probes(plan, error))
		return false;
	vector_for_each(probe, &plan->script->probes) {
		struct probe_site *site = NULL;

		if (probe_type_has(probe->type, PROBE_ON_FUNCTION))
			plan_bind(plan, &site, probe, string_copy("a function"));
	}
	if (is_late && plan_compile(plan, error))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++)
		plan_add_tracepoint(plan, add_example(catalog, object, &examples[i]), NULL);
	return plan_compile(plan, error) == 0;
}

/* Returns false if the script has a mistake, which is then in `error`. */
static bool print_stage(const char *stage, struct script *script, bool is_late, struct error *error)
{
	struct plan plan = { script };
	struct catalog *catalog;
	bool is_compiled;

	if (!script_parse(script)) {
		*error = script->source.error;
		return false;
	}
	if (strcmp(stage, "tree") == 0) {
		print_tree(script);
		return true;
	}
	catalog = catalog_new();
	is_compiled = compile(&plan, catalog, is_late, error);
	if (is_compiled && strcmp(stage, "types") == 0)
		print_types(&plan);
	if (is_compiled && strcmp(stage, "ir") == 0)
		print_ir(&plan);
	plan_free(&plan);
	catalog_free(catalog);
	return is_compiled;
}

static bool take_flag(char ***next, const char *flag)
{
	const bool is_given = **next && strcmp(**next, flag) == 0;

	*next += is_given;
	return is_given;
}

/* Succeeds if the script compiles, except that the stage `error` succeeds if it does not. */
int main(int count, char **arguments)
{
	struct script script = { .builtin_groups = builtin_groups,
				 .probe_types = probe_types,
				 .str_size = 24,
				 .string_length = 16,
				 .map_keys = 64 };
	char **next = arguments + (count < 2 ? count : 2);
	bool is_late, is_compiled;
	struct error error;

	script.is_replay = take_flag(&next, "--replay");
	is_late = take_flag(&next, "--late");
	if (!*next) {
		fputs("usage: stages STAGE [--replay] [--late] SCRIPT [PARAMETER]...\n", stderr);
		return 2;
	}
	script.source = (struct source){ "case", *next++ };
	script.parameters = next;
	script.parameter_count = arguments + count - next;
	is_compiled = print_stage(arguments[1], &script, is_late, &error);
	if (!is_compiled)
		puts(error.text);
	script_free(&script);
	return is_compiled == (strcmp(arguments[1], "error") == 0);
}
