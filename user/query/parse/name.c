/* Names in expressions: builtins, constants and calls, and those of bpftrace's that are refused. */
#include "elf/operand.h"
#include "query/parse/parser.h"
#include "util/number.h"
#include "util/text.h"

static const char *const builtins[] = {
	[BUILTIN_PID] = "pid",     [BUILTIN_TID] = "tid",           [BUILTIN_UID] = "uid",
	[BUILTIN_GID] = "gid",     [BUILTIN_COMM] = "comm",         [BUILTIN_CPU] = "cpu",
	[BUILTIN_NSECS] = "nsecs", [BUILTIN_ELAPSED] = "elapsed",   [BUILTIN_RAND] = "rand",
	[BUILTIN_PROBE] = "probe", [BUILTIN_FUNC] = "func",         [BUILTIN_RETVAL] = "retval",
	[BUILTIN_TEXT] = "text",   [BUILTIN_DURATION] = "duration", [BUILTIN_FAILED] = "failed",
};

static const struct {
	const char *name;
	uint8_t least;
	uint8_t most;
	const char *usage;
} functions[] = {
	[FUNCTION_COUNT] = { "count", 0, 0, "" },
	[FUNCTION_SUM] = { "sum", 1, 1, "NUMBER" },
	[FUNCTION_MIN] = { "min", 1, 1, "NUMBER" },
	[FUNCTION_MAX] = { "max", 1, 1, "NUMBER" },
	[FUNCTION_AVG] = { "avg", 1, 1, "NUMBER" },
	[FUNCTION_STATS] = { "stats", 1, 1, "NUMBER" },
	[FUNCTION_HIST] = { "hist", 1, 1, "NUMBER" },
	[FUNCTION_LHIST] = { "lhist", 4, 4, "NUMBER, LOW, HIGH, STEP" },
	[FUNCTION_PRINTF] = { "printf", 1, 65, "FORMAT, up to 64 values" },
	[FUNCTION_PRINT] = { "print", 1, 3, "VALUE) or print(@map[, TOP[, DIVISOR]]" },
	[FUNCTION_TIME] = { "time", 0, 1, "[FORMAT]" },
	[FUNCTION_STRFTIME] = { "strftime", 2, 2, "FORMAT, NANOSECONDS" },
	[FUNCTION_STR] = { "str", 1, 2, "POINTER[, LENGTH]" },
	[FUNCTION_BUF] = { "buf", 1, 2, "POINTER, LENGTH" },
	[FUNCTION_STRNCMP] = { "strncmp", 3, 3, "STRING, STRING, LENGTH" },
	[FUNCTION_STRCONTAINS] = { "strcontains", 2, 2, "STRING, PART" },
	[FUNCTION_USYM] = { "usym", 1, 1, "ADDRESS" },
	[FUNCTION_USTACK] = { "ustack", 0, 1, "[perf or raw,] [FRAMES]" },
	[FUNCTION_UPTR] = { "uptr", 1, 1, "POINTER" },
	[FUNCTION_EXIT] = { "exit", 0, 1, "[STATUS]" },
	[FUNCTION_DELETE] = { "delete", 1, 2, "@map[KEY]) or delete(@map, KEY" },
	[FUNCTION_CLEAR] = { "clear", 1, 1, "@map" },
	[FUNCTION_ZERO] = { "zero", 1, 1, "@map" },
	[FUNCTION_HAS_KEY] = { "has_key", 2, 2, "@map, KEY" },
	[FUNCTION_LEN] = { "len", 1, 1, "@map" },
	[FUNCTION_SNAP] = { "snap", 0, 0, "" },
};

static const char foreign_names[] =
	" kstack username numaid cgroup cpid curtask ctx jiffies ncpus usermode probetype cat join system strerror bswap ntop pton macaddr reg uaddr kaddr ksym kptr cgroupid cgroup_path signal override path unwatch skboutput offsetof debugf errorf warnf tseries getopt find let percpu_kaddr socket_cookie pcomm ppid assert fail typeof typeinfo comptime dw_ustack sarg0 sarg1 sarg2 sarg3 sarg4 sarg5 sarg6 sarg7 sarg8 sarg9 ";

static _Noreturn void fail_unknown(struct parser *parser, const struct token *token)
{
	struct suggestion suggestion = { token->text };

	if (words_contain(foreign_names, token->text))
		source_fail(parser->source, token->at,
			    "bpftrace's `%s` is not supported; docs/queries.md lists what is",
			    token->text);
	for (size_t i = 0; i < ARRAY_SIZE(builtins); i++)
		suggestion_consider(&suggestion, builtins[i]);
	for (size_t i = FUNCTION_COUNT; i < ARRAY_SIZE(functions); i++)
		suggestion_consider(&suggestion, functions[i].name);
	if (suggestion.best)
		source_fail(parser->source, token->at, "unknown name `%s`; did you mean `%s`?",
			    token->text, suggestion.best);
	if (parser_sees(parser, "("))
		source_fail(parser->source, token->at,
			    "unknown function `%s`; docs/queries.md lists them", token->text);
	source_fail(parser->source, token->at,
		    "unknown name `%s`; an argument is args.%s, and a variable $%s", token->text,
		    token->text, token->text);
}

/* Turns the spellings that mean the same into one, and notes what the script as a whole needs. */
static void settle_call(struct parser *parser, struct node *call)
{
	struct node *first = call->left;
	struct script *script = parser->script;

	parser->block.sends |= function_sends(call->function);
	script->uses_symbols |=
		call->function == FUNCTION_USYM || call->function == FUNCTION_USTACK;
	if (!first)
		return;
	if (first->kind == NODE_MAP && !first->left)
		first->map->readers -= call->function == FUNCTION_PRINT ||
				       call->function == FUNCTION_CLEAR ||
				       call->function == FUNCTION_ZERO;
	if (call->function == FUNCTION_STR && first->is_parameter) {
		size_t length = strlen(first->name);

		if (first->next && first->next->kind != NODE_INTEGER)
			source_fail(parser->source, first->next->at,
				    "a parameter's length must be a plain number; write one");
		if (first->next && first->next->number < length)
			length = first->next->number;
		*call = (struct node){ NODE_STRING,
				       .name = source_keep(parser->source,
							   string_slice(first->name, length)) };
	} else if ((call->function == FUNCTION_DELETE || call->function == FUNCTION_HAS_KEY) &&
		   first->kind == NODE_MAP && !first->left) {
		first->left = first->next;
		first->next = NULL;
	} else if ((call->function == FUNCTION_CLEAR || call->function == FUNCTION_ZERO) &&
		   first->kind == NODE_MAP) {
		first->map->is_emptied |= !parser->is_in_end;
	} else if (call->function == FUNCTION_STRFTIME) {
		call->number = script->time_formats.count;
		vector_push(&script->time_formats, first->kind == NODE_STRING ? first->name : "");
	}
}

static void parse_call(struct parser *parser, struct location start, struct node *call)
{
	const bool is_stack = call->function == FUNCTION_USTACK;
	uint32_t count = 0;

	if (parser_takes(parser, "(")) {
		if (is_stack && parser->token.kind == TOKEN_NAME &&
		    words_contain(" bpftrace perf raw ", parser->token.text)) {
			call->number = parser_sees(parser, "perf")  ? STACK_PERF
				       : parser_sees(parser, "raw") ? STACK_RAW
								    : STACK_PLAIN;
			parser_advance(parser);
			parser_takes(parser, ",");
		}
		if (!parser_takes(parser, ")"))
			count = parse_list(parser, ")", &call->left);
	} else if (!is_stack) {
		count = UINT32_MAX;
	}
	if (count < functions[call->function].least || count > functions[call->function].most)
		source_fail(parser->source, location_join(start, parser->previous),
			    "wrong arguments; write %s(%s)", call->name,
			    functions[call->function].usage);
	settle_call(parser, call);
}

static void parse_sizeof(struct parser *parser, struct node *node)
{
	node->kind = NODE_SIZEOF;
	parser_expect(parser, "(");
	if (parser_sees_type(parser))
		node->named_type = parse_type(parser);
	else
		node->left = parse_expression(parser);
	parser_expect(parser, ")");
}

static bool find_value(struct parser *parser, struct node *node)
{
	int64_t index;

	vector_for_each(constant, &parser->constants) {
		if (strcmp(constant->name, node->name) == 0) {
			node->number = constant->value;
			return true;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(builtins); i++) {
		if (strcmp(builtins[i], node->name) == 0) {
			node->kind = NODE_BUILTIN;
			node->builtin = i;
			parser->block.uses_arguments |= i == BUILTIN_TEXT;
			parser->script->uses_symbols |= i == BUILTIN_FUNC;
			return true;
		}
	}
	if (text_starts_with(node->name, "arg") &&
	    number_parse(node->name + 3, 0, MAX_OPERANDS - 1, &index)) {
		node->kind = NODE_ARGUMENT;
		node->number = index;
		parser->block.uses_arguments = true;
		return true;
	}
	node->number = strcmp(node->name, "true") == 0;
	return words_contain(" true false NULL ", node->name);
}

struct node *parse_named(struct parser *parser)
{
	const struct token token = parser->token;
	struct node node = { NODE_INTEGER, .name = token.text };
	struct location start = token.at;

	parser_advance(parser);
	if (strcmp(token.text, "sizeof") == 0) {
		parse_sizeof(parser, &node);
	} else if (strcmp(token.text, "args") == 0) {
		if (!parser_takes(parser, ".") && !parser_takes(parser, "->"))
			source_fail(parser->source, start,
				    "`args` needs a name, as in args.id; `text` shows them all");
		start = parser->token.at;
		node.kind = NODE_DECLARED_ARGUMENT;
		node.name = parser_take_name(parser, "an argument's name");
		parser->block.uses_arguments = true;
	} else if (!find_value(parser, &node)) {
		node.kind = NODE_CALL;
		node.function = FUNCTION_COUNT;
		while (strcmp(functions[node.function].name, token.text) != 0) {
			if (++node.function == ARRAY_SIZE(functions))
				fail_unknown(parser, &token);
		}
		parse_call(parser, start, &node);
	}
	return parser_make_node(parser, start, node);
}
