#include "query/parse/names.h"

#include "util/number.h"
#include "util/text.h"

/* What bpftrace has and we do not. */
static const char foreign_names[] =
	" kstack username numaid cgroup cpid curtask ctx jiffies ncpus usermode probetype cat join system strerror bswap ntop pton macaddr uaddr kaddr ksym kptr cgroupid cgroup_path signal override path unwatch skboutput offsetof debugf errorf warnf tseries getopt find let percpu_kaddr socket_cookie pcomm ppid assert fail typeof typeinfo comptime dw_ustack sarg0 sarg1 sarg2 sarg3 sarg4 sarg5 sarg6 sarg7 sarg8 sarg9 ";

static _Noreturn void fail_unknown(struct parser *parser, const struct token *token)
{
	struct suggestion suggestion = { token->text };

	if (words_contain(foreign_names, token->text))
		source_fail(
			parser->source, token->at,
			"bpftrace's `%s` is not supported; docs/reference/queries.md lists what is",
			token->text);
	for (const struct builtin *const *group = parser->script->builtin_groups; *group; group++) {
		for (const struct builtin *builtin = *group; builtin->name; builtin++)
			suggestion_consider(&suggestion, builtin->name);
	}
	if (suggestion.best)
		source_fail(parser->source, token->at, "unknown name `%s`; did you mean `%s`?",
			    token->text, suggestion.best);
	if (parser_sees(parser, "("))
		source_fail(parser->source, token->at,
			    "unknown function `%s`; docs/reference/queries.md lists them",
			    token->text);
	source_fail(parser->source, token->at,
		    "unknown name `%s`; an argument is args.%s, and a variable $%s", token->text,
		    token->text, token->text);
}

static bool find_constant(const struct parser *parser, struct node *node)
{
	vector_for_each(constant, &parser->constants) {
		if (strcmp(constant->name, node->name) == 0) {
			node->number = constant->value;
			return true;
		}
	}
	node->number = strcmp(node->name, "true") == 0;
	return words_contain(" true false NULL ", node->name);
}

void parser_resolve_name(struct parser *parser, const struct token *name, struct node *node)
{
	int64_t index;

	*node = (struct node){ NODE_INTEGER, name->at, .name = name->text };
	if (find_constant(parser, node))
		return;
	if (text_starts_with(node->name, "arg") &&
	    number_parse(node->name + strlen("arg"), 0, MAX_INPUT_ARGUMENTS - 1, &index)) {
		node->kind = NODE_ARGUMENT;
		node->number = index;
		parser->block.uses_arguments = parser->block.uses_raw_arguments = true;
		return;
	}
	node->kind = NODE_BUILTIN;
	node->builtin = script_find_builtin(parser->script, node->name);
	if (!node->builtin)
		fail_unknown(parser, name);
	parser->block.uses_arguments |= node->builtin->uses_arguments;
	parser->block.sends |= node->builtin->perform != NULL;
	parser->script->uses_symbols |= node->builtin->uses_symbols;
}

struct map *parser_find_map(struct parser *parser, const struct token *name)
{
	struct script *script = parser->script;

	vector_for_each(known, &script->maps) {
		if (strcmp((*known)->name, name->text) == 0)
			return *known;
	}
	if (script->maps.count == QUERY_MAX_OWN_MAPS)
		source_fail(parser->source, name->at,
			    "a script can have %d maps; merge some, with a key to tell them apart",
			    QUERY_MAX_OWN_MAPS);
	return script_add_map(script, name->text, name->at);
}
