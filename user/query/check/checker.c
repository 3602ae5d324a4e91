#include "query/check/checker.h"

void checker_need_input(const struct checker *checker, unsigned int input)
{
	checker->instance->block->inputs |= UINT32_C(1) << input;
}

void check_is_live(struct checker *checker, const struct node *node, const char *what)
{
	if (checker->script->is_replay)
		checker_fail(checker, node,
			     "%s is not recorded in a trace; run this query on the live process",
			     what);
}

void checker_fail_no_arguments(struct checker *checker, const struct node *node)
{
	const char *hint = checker->instance->type->argument_hint;
	const char *what = node->kind == NODE_ARGUMENT ? "this argument" : "arguments by name";

	if (node->builtin)
		what = source_keep(checker->source, string_format("`%s`", node->name));
	checker_fail(checker, node, "only a %s has %s; %s",
		     node->builtin ? "usdt or span probe" : "usdt probe, a span probe or a uprobe",
		     what, hint ? hint : "keep what you need in a @map from one that does");
}

void check_is_allowed(struct checker *checker, const struct node *node)
{
	const uint32_t missing = node->builtin->needs & ~checker->instance->type->traits;

	if (node->builtin->unrecorded)
		check_is_live(checker, node, node->builtin->unrecorded);
	if (missing & PROBE_ON_TRACEPOINT)
		checker_fail_no_arguments(checker, node);
	if (missing & PROBE_ON_RETURN)
		checker_fail(checker, node, "only a uretprobe has `%s`; move this to one",
			     node->name);
	if (missing & PROBE_ON_SPAN)
		checker_fail(checker, node, "only a span probe has `%s`; write span:PROVIDER:NAME",
			     node->name);
	if (missing)
		checker_fail(
			checker, node,
			"BEGIN, END and interval run outside the traced process, so they have no `%s`; keep it in a @map from another probe",
			node->name);
}
