/* Builtins and arguments, which depend on the probe and on whether the query runs over a trace. */
#include <ctype.h>

#include "query/check/checker.h"
#include "util/number.h"
#include "util/text.h"

#define COMM_SIZE 16

void check_is_live(struct checker *checker, const struct node *node, const char *what)
{
	if (checker->script->is_replay)
		checker_fail(checker, node,
			     "%s is not recorded in a trace; run this query on the live process",
			     what);
}

void check_is_in_process(struct checker *checker, const struct node *node)
{
	if (!probe_is_in_process(checker->instance->kind))
		checker_fail(
			checker, node,
			"BEGIN, END and interval run outside the traced process, so they have no `%s`; keep it in a @map from another probe",
			node->name);
}

static void need(const struct checker *checker, unsigned int input)
{
	checker->instance->block->inputs |= UINT32_C(1) << input;
}

static const struct site *require_site(struct checker *checker, const struct node *node)
{
	if (!probe_is_on_tracepoints(checker->instance->kind))
		checker_fail(checker, node, "only a usdt or span probe has %s; %s",
			     node->kind == NODE_ARGUMENT  ? "this argument"
			     : node->kind == NODE_BUILTIN ? "`text`"
							  : "arguments by name",
			     checker->instance->kind == PROBE_UPROBE
				     ? "use arg0, arg1 and so on"
				     : "keep what you need in a @map from one that does");
	checker->is_blind = !checker->instance->site;
	if (checker->is_blind)
		checker_fail(checker, node, "the site is not known yet");
	return checker->instance->site;
}

static bool is_plain_name(const char *name)
{
	for (const char *next = name; *next; next++) {
		if (!isalnum((unsigned char)*next) && *next != '_')
			return false;
	}
	return *name && !isdigit((unsigned char)*name);
}

static _Noreturn void fail_argument(struct checker *checker, const struct node *node,
				    const struct site *site)
{
	struct buffer names = { 0 };

	for (size_t i = 0; i < site->parsed.argument_count; i++) {
		buffer_add_string(&names, i ? ", " : "");
		if (node->kind != NODE_ARGUMENT && is_plain_name(site->arguments[i].name))
			buffer_add_string(&names, site->arguments[i].name);
		else
			buffer_printf(&names, "arg%zu", i);
	}
	checker_fail(checker, node, "no argument `%s`; %s:%s has %s", node->name,
		     site->tracepoint->component, site->tracepoint->name,
		     names.length ? (char *)source_keep(checker->source, buffer_string(&names))
				  : "none");
}

bool site_passes_single(const struct site *site, size_t index)
{
	const struct argument *argument = &site->arguments[index];

	return kind_class(argument->kind) == CLASS_FLOAT &&
	       argument->operand < site->operand_count &&
	       site->operands[argument->operand].size == sizeof(float);
}

const struct argument *site_raw_argument(const struct site *site, uint64_t operand)
{
	for (size_t i = 0; i < site->parsed.argument_count; i++) {
		if (site->arguments[i].operand == operand && !site->arguments[i].follows)
			return &site->arguments[i];
	}
	return NULL;
}

static void check_recorded(struct checker *checker, const struct node *node,
			   const struct site *site, bool allows_string)
{
	const struct argument *argument = site_raw_argument(site, node->number);

	if (!argument && node->number >= site->parsed.argument_count)
		fail_argument(checker, node, site);
	if (!argument)
		checker_fail(checker, node, "%s is not recorded in this trace; use args.NAME",
			     node->name);
	if (kind_class(argument->kind) == CLASS_STRING && !allows_string)
		checker_fail(
			checker, node,
			"the address of a string is not recorded in a trace, only its text; use str(%s)",
			node->name);
}

const struct type *check_raw_argument(struct checker *checker, struct node *node,
				      bool allows_string)
{
	if (checker->instance->kind == PROBE_URETPROBE)
		checker_fail(
			checker, node,
			"the arguments are gone when a function returns; keep them in a @map[tid] from a uprobe");
	/* Live, its type is the same at any site, so maps can be typed before one is found. */
	if (checker->instance->kind != PROBE_UPROBE &&
	    (checker->script->is_replay || !instance_is_pending(checker->instance))) {
		const struct site *site = require_site(checker, node);

		if (checker->script->is_replay)
			check_recorded(checker, node, site, allows_string);
		else if (node->number >= site->operand_count)
			fail_argument(checker, node, site);
	}
	need(checker, INPUT_RAW + node->number);
	return &type_uint64;
}

static size_t find_argument(struct checker *checker, const struct node *node,
			    const struct site *site)
{
	int64_t index;

	for (size_t i = 0; i < site->parsed.argument_count; i++) {
		if (strcmp(site->arguments[i].name, node->name) == 0)
			return i;
	}
	if (!text_starts_with(node->name, "arg") ||
	    !number_parse(node->name + 3, 0, site->parsed.argument_count - 1, &index))
		fail_argument(checker, node, site);
	return index;
}

static const struct type *declared_type(struct checker *checker, const struct site *site,
					size_t index)
{
	const uint8_t kind = site->arguments[index].kind;
	const struct conversion *conversion = template_conversion_of(&site->parsed, index);
	struct type *type;

	need(checker, INPUT_DECLARED + index);
	if (kind_class(kind) == CLASS_STRING) {
		if (conversion && conversion->precision == FIELD_FROM_ARGUMENT)
			need(checker, INPUT_DECLARED + index - 1);
		type = type_new(checker->source, FORM_STRING,
				checker->script->string_length + WORD);
		type->is_mangled = site->arguments[index].demangle && !checker->script->is_replay;
		return type;
	}
	if (kind_class(kind) == CLASS_FLOAT)
		return type_new(checker->source, FORM_FLOAT, kind_size(kind));
	/* A bool or a narrow unsigned number fits a signed word, as it does in C's arithmetic. */
	type = type_integer(checker->source, kind_size(kind),
			    kind_class(kind) == CLASS_SIGNED || kind_size(kind) < 4);
	type->is_declared = true;
	return type;
}

const struct type *check_declared_argument(struct checker *checker, struct node *node)
{
	const struct site *site = require_site(checker, node);

	node->number = find_argument(checker, node, site);
	return declared_type(checker, site, node->number);
}

static const struct type *check_text(struct checker *checker, const struct node *node)
{
	const struct site *site = require_site(checker, node);
	uint32_t size = WORD;

	need(checker, INPUT_SITE);
	for (size_t i = 0; i < site->parsed.argument_count; i++) {
		const struct type *type = declared_type(checker, site, i);

		size += WORD + (type->form == FORM_STRING ? type->size : 0);
	}
	return type_new(checker->source, FORM_TEXT, size);
}

const struct type *check_builtin(struct checker *checker, struct node *node)
{
	const enum probe_kind kind = checker->instance->kind;

	switch (node->builtin) {
	case BUILTIN_UID:
	case BUILTIN_GID:
		check_is_live(checker, node, node->name);
		return &type_uint64;
	case BUILTIN_COMM:
		return type_new(checker->source, FORM_STRING, COMM_SIZE);
	case BUILTIN_PROBE:
		need(checker, kind == PROBE_SPAN ? INPUT_SPAN_NAME : INPUT_PROBE);
		return type_new(checker->source, FORM_STRING, NAME_SIZE);
	case BUILTIN_FUNC:
		check_is_live(checker, node, "the function");
		check_is_in_process(checker, node);
		if (kind != PROBE_UPROBE && kind != PROBE_URETPROBE)
			return &type_symbol;
		need(checker, INPUT_FUNCTION);
		return type_new(checker->source, FORM_STRING, NAME_SIZE);
	case BUILTIN_RETVAL:
		if (kind != PROBE_URETPROBE)
			checker_fail(checker, node,
				     "only a uretprobe has `retval`; move this to one");
		need(checker, INPUT_RETVAL);
		return &type_uint64;
	case BUILTIN_DURATION:
	case BUILTIN_FAILED:
		if (kind != PROBE_SPAN)
			checker_fail(checker, node,
				     "only a span probe has `%s`; write span:PROVIDER:NAME",
				     node->name);
		return &type_uint64;
	case BUILTIN_TEXT:
		return check_text(checker, node);
	default:
		return &type_uint64;
	}
}
