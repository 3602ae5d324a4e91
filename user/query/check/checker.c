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
	const char *what = node->kind == NODE_ARGUMENT ? node->name : "arguments by name";

	hint = hint ?: "keep what you need in a @map from another probe";
	if (node->builtin)
		checker_fail(checker, node, "only a usdt or span probe has `%s`; %s", node->name,
			     hint);
	checker_fail(checker, node, "this %s has no %s; %s", checker->instance->type->name, what,
		     hint);
}

void check_is_allowed(struct checker *checker, const struct node *node)
{
	const uint32_t missing = node->builtin->needs & ~checker->instance->type->traits;

	if (node->builtin->unrecorded)
		check_is_live(checker, node, node->builtin->unrecorded);
	if (missing & PROBE_ON_TRACEPOINT)
		checker_fail_no_arguments(checker, node);
	if (missing & PROBE_ON_RETURN)
		checker_fail(checker, node,
			     "only a uretprobe, a kretprobe or an fexit has `%s`; move this to one",
			     node->name);
	if (missing & PROBE_ON_SPAN)
		checker_fail(checker, node, "only a span probe has `%s`; write span:PROVIDER:NAME",
			     node->name);
	if (missing == PROBE_HAS_REGISTERS)
		checker_fail(checker, node,
			     "a %s probe has no registers, and so no `%s`; use a kprobe or kstack",
			     checker->instance->type->name, node->name);
	if (missing)
		checker_fail(
			checker, node,
			"BEGIN, END and interval run outside the traced process, so they have no `%s`; keep it in a @map from another probe",
			node->name);
}
