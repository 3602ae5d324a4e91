/* `span`, the name of the thread's innermost open span, and `label`, that of the span that ends. */
#include "query/check/arguments.h"
#include "query/ir/arguments.h"
#include "query/ir/span_stack.h"
#include "query/ir/strings.h"
#include "query/parse/parser.h"
#include "spans/annotations.h"

static const struct type type_short_name = { FORM_STRING, SHORT_NAME_SIZE, 1 };

static void parse_span(struct parser *parser, struct node *node)
{
	if (!parser->script->uses_span.length)
		parser->script->uses_span = node->at;
}

static void lower_span(struct lowering *lowering, const struct node *node, uint32_t to)
{
	(void)node;
	lower_current_span(lowering, to);
}

static void parse_label(struct parser *parser, struct node *node)
{
	(void)node;
	parser->block.uses_label = true;
}

/* Puts the indexes of the arguments that make up the label in `found`, and returns how many. */
static size_t find_parts(const struct site *site, size_t found[TEMPLATE_MAX_ARGUMENTS])
{
	char *names = string_copy(site->tracepoint->label), *rest = names;
	size_t count = 0;

	while (rest && count < TEMPLATE_MAX_ARGUMENTS) {
		found[count] = argument_find(site, strsep(&rest, ","));
		count += found[count] < site->parsed.argument_count;
	}
	free(names);
	return count;
}

static const struct type *check_label(struct checker *checker, struct node *node)
{
	const struct site *site = checker->instance->site;
	size_t parts[TEMPLATE_MAX_ARGUMENTS];

	for (size_t i = 0, count = site ? find_parts(site, parts) : 0; i < count; i++) {
		if (check_declared_type(checker, site, parts[i])->form != FORM_STRING)
			checker_fail(checker, node,
				     "the label of %s is not made of strings; use args.%s",
				     site->tracepoint->full_name, site->arguments[parts[i]].name);
	}
	return type_new(checker->source, FORM_STRING, checker->script->string_length + WORD);
}

/* As in reports, `label a, b, c` gives a (b, c), or nothing if a is empty. */
static void lower_label(struct lowering *lowering, const struct node *node, uint32_t to)
{
	const struct string_slot label = { to, node->type->size };
	size_t parts[TEMPLATE_MAX_ARGUMENTS];
	const size_t count = find_parts(lowering->site, parts);
	struct ir_builder *ir = lowering->ir;
	uint32_t part, length, done;

	if (!count && lowering->site->tracepoint->label_probe) {
		lower_kept_label(lowering, to);
		return;
	}
	part = ir_allocate(ir, label.size);
	length = ir_allocate(ir, WORD);
	done = ir_new_label(ir);
	ir_zero(ir, to, label.size);
	ir_move(ir, length, constant(0));
	for (size_t i = 0; i < count; i++) {
		if (i)
			ir_string_append_literal(ir, label, length, i == 1 ? " (" : ", ");
		lower_declared(lowering, parts[i], part);
		ir_string_append(ir, label, length, part);
		ir_jump(ir, OP_JUMP_UNLESS, in_slot(length), done);
	}
	if (count > 1) {
		ir_string_append_literal(ir, label, length, ")");
		ir_string_count_if_full(ir, label, length);
	}
	ir_place(ir, done);
}

const struct builtin span_builtins[] = {
	{ "span", .type = &type_short_name, .parse = parse_span, .lower = lower_span },
	{ "label", .needs = PROBE_ON_SPAN, .span_timing = SPAN_AT_ENTRY, .uses_arguments = true,
	  .parse = parse_label, .check = check_label, .lower = lower_label },
	{ 0 },
};
