#include "query/parse/macros.h"

#include <ctype.h>

#include "util/text.h"

#define MAX_PARAMETERS 16
/* Macros that each use the next twice would otherwise take for ever. */
#define MAX_EXPANSIONS 20000

static const char built_in[] =
	"macro assert(test, message) { if (!test) { errorf(\"assertion failed: %s\", message); exit(1); } }"
	"macro find(@map, key, $found) { let $key = key; let $has = has_key(@map, $key);"
	"	if ($has) { $found = @map[$key]; } (bool)$has }"
	"macro static_assert(test, message) { if comptime !test { fail(message); } }"
	"macro has_cpid() { (bool)cpid }"
	"macro is_err(pointer) { (bool)((uint64)pointer >= (uint64)-4095) }"
	"macro leader_comm(task) { task->group_leader->comm } macro leader_comm() { leader_comm(curtask) }"
	"macro leader_tid(task) { task->group_leader->pid } macro leader_tid() { leader_tid(curtask) }"
	"macro percpu_kaddr(name) { percpu_kaddr(name, cpu) }"
	"macro percpu_kaddr(name, n) { let $n = (uint64)n; (uint64 *)($n >= ncpus ? 0 :"
	"	kaddr(name) + ((uint64 *)kaddr(\"__per_cpu_offset\"))[$n]) }"
	"macro pcomm(task) { task->real_parent->comm } macro pcomm() { pcomm(curtask) }"
	"macro ppid(task) { task->real_parent->tgid } macro ppid() { ppid(curtask) }";

struct macro {
	const char *name;
	uint32_t start, body, end; /* offsets; a #define has only the body */
	bool is_define;
	bool is_built_in;
	size_t count;
	struct token parameters[MAX_PARAMETERS];
};

struct macro_argument {
	struct token first;
	uint32_t end;
};

struct expansion {
	const struct macro *macro;
	struct expansion *caller;
	struct location caller_call; /* parser.call, in the caller */
	uint32_t scope;
	size_t count;
	struct macro_argument arguments[];
};

static struct macro *add_macro(struct parser *parser, const char *name)
{
	struct macro *macro = source_allocate(parser->source, 1, sizeof(*macro));

	macro->name = name;
	vector_push(&parser->macros, macro);
	return macro;
}

/* Moves to the first of `closers` that is outside any brackets. */
static void skip_until(struct parser *parser, const char *closers, const char *expected)
{
	for (size_t depth = 0;; parser_advance(parser)) {
		const char symbol =
			(char)(parser->token.kind == TOKEN_SYMBOL ? *parser->token.text : ' ');

		if (!depth && strchr(closers, symbol))
			return;
		if (parser->token.kind == TOKEN_END || (!depth && strchr(")]}", symbol)))
			parser_fail_expecting(parser, expected);
		depth += (strchr("([{", symbol) != NULL) - (strchr(")]}", symbol) != NULL);
	}
}

static struct macro *read_macro(struct parser *parser, uint32_t start)
{
	struct macro *macro;

	parser->token = lexer_read(parser->source, start + strlen("macro"), false);
	macro = add_macro(parser, parser_take_name(parser, "the macro's name"));
	parser_expect(parser, "(");
	while (!parser_takes(parser, ")")) {
		if (macro->count)
			parser_expect(parser, ",");
		if (parser->token.kind != TOKEN_NAME && parser->token.kind != TOKEN_VARIABLE &&
		    parser->token.kind != TOKEN_MAP)
			parser_fail_expecting(parser, "a parameter such as x, $x or @x");
		if (macro->count == MAX_PARAMETERS)
			source_fail(parser->source, parser->token.at,
				    "a macro can have %d parameters; pass a tuple", MAX_PARAMETERS);
		macro->parameters[macro->count++] = parser->token;
		parser_advance(parser);
	}
	macro->start = start;
	macro->body = parser->token.at.offset;
	parser_expect(parser, "{");
	skip_until(parser, "}", "`}`");
	macro->end = location_end(parser->token.at);
	return macro;
}

static bool are_alike(const struct macro *one, const struct macro *other)
{
	bool alike = strcmp(one->name, other->name) == 0 && one->count == other->count;

	for (size_t i = 0; alike && i < one->count; i++)
		alike = one->parameters[i].kind == other->parameters[i].kind;
	return alike;
}

/* Macros are found before any condition is known. */
static void check_macro(struct parser *parser, const struct macro *macro, bool is_in_condition)
{
	const struct location at = { macro->start, macro->body - macro->start };

	if (is_in_condition)
		source_fail(
			parser->source, at,
			"a macro cannot be under #if or #ifdef; move it out, and #define what varies");
	vector_for_each(other, &parser->macros) {
		if (*other != macro && !macro->is_built_in && are_alike(*other, macro))
			source_fail(parser->source, at,
				    "this macro is defined twice; remove or rename one");
	}
}

/*
 * Probes are not made of tokens, so this goes by characters. A path in one may have a slash-star.
 */
static void find_from(struct parser *parser, uint32_t start, bool is_built_in)
{
	const char *text = parser->source->text;
	size_t depth = 0;
	int conditions = 0;

	for (uint32_t at = start; text[at];) {
		const bool starts_word = at == start || strchr(" \t\r\n;}", text[at - 1]) ||
					 (at > 1 && text_starts_with(text + at - 2, "*/"));
		const uint32_t next =
			depth || starts_word ? lexer_skip_blanks(parser->source, at) : at;

		if (next > at) {
			at = next;
		} else if (text[at] == '"') {
			for (at++; text[at] && !strchr("\"\n", text[at]);)
				at += text[at] == '\\' && text[at + 1] ? 2 : 1;
			at += text[at] != '\0';
		} else if (!depth && text[at] == '#') {
			at += 1 + strspn(text + at + 1, " \t");
			conditions += text_starts_with(text + at, "if") -
				      text_starts_with(text + at, "endif");
			at += strcspn(text + at, "\n");
		} else if (!depth && starts_word && text_starts_with(text + at, "macro") &&
			   isspace((unsigned char)text[at + strlen("macro")])) {
			struct macro *macro = read_macro(parser, at);

			macro->is_built_in = is_built_in;
			check_macro(parser, macro, conditions > 0);
			at = macro->end;
		} else {
			depth += (text[at] == '{') - (depth && text[at] == '}');
			at++;
		}
	}
}

/* The built-in ones follow the script's NUL, so that an offset is enough to find any token. */
void macros_find(struct parser *parser)
{
	struct source *source = parser->source;
	const size_t size = strlen(source->text) + 1;
	char *text = source_allocate(source, size + sizeof(built_in), 1);

	memcpy(mempcpy(text, source->text, size), built_in, sizeof(built_in));
	source->text = text;
	if (strstr(text, "macro"))
		find_from(parser, 0, false);
	find_from(parser, size, true);
}

uint32_t macros_skip(const struct parser *parser, uint32_t offset)
{
	vector_for_each(macro, &parser->macros) {
		if (!(*macro)->is_define && (*macro)->start == offset)
			return (*macro)->end;
	}
	return offset;
}

void macros_define(struct parser *parser, const char *name, uint32_t offset)
{
	struct macro *macro = add_macro(parser, name);

	macro->body = offset;
	macro->is_define = true;
}

static struct macro *find_define(const struct parser *parser, const char *name)
{
	vector_for_each(macro, &parser->macros) {
		if ((*macro)->is_define && strcmp((*macro)->name, name) == 0)
			return *macro;
	}
	return NULL;
}

bool macros_have_define(const struct parser *parser, const char *name)
{
	return find_define(parser, name);
}

void macros_undefine(struct parser *parser, const char *name)
{
	struct macro *macro = find_define(parser, name);

	if (macro)
		macro->name = "";
}

/* Its index among the parameters of the macro that is being read, or -1. */
static ptrdiff_t find_parameter(const struct expansion *expansion, const char *name)
{
	for (size_t i = 0; expansion && i < expansion->count; i++) {
		if (strcmp(expansion->macro->parameters[i].text, name) == 0)
			return (ptrdiff_t)i;
	}
	return -1;
}

static bool takes(const struct macro *macro, const struct expansion *call)
{
	for (size_t i = 0; macro->count == call->count && i < macro->count; i++) {
		const struct macro_argument *argument = &call->arguments[i];

		if (macro->parameters[i].kind != TOKEN_NAME &&
		    (macro->parameters[i].kind != argument->first.kind ||
		     location_end(argument->first.at) != argument->end))
			return false;
	}
	return macro->count == call->count;
}

/* With no `call`, any of that name. The script's own come first. */
static const struct macro *find_macro(const struct parser *parser, const char *name,
				      const struct expansion *call)
{
	const struct macro *found = NULL;

	vector_for_each(macro, &parser->macros) {
		if (strcmp((*macro)->name, name) == 0 && (!call || takes(*macro, call)) &&
		    (!found || (found->is_built_in && !(*macro)->is_built_in)))
			found = *macro;
	}
	return found;
}

bool macros_have(const struct parser *parser, const char *name)
{
	return find_parameter(parser->expansion, name) >= 0 || find_macro(parser, name, NULL);
}

static _Noreturn void fail_arguments(struct parser *parser, const struct token *name)
{
	const struct macro *macro = find_macro(parser, name->text, NULL);
	struct buffer names = { 0 };

	for (size_t i = 0; i < macro->count; i++)
		buffer_printf(&names, "%s%s", i ? ", " : "", macro->parameters[i].text);
	source_fail(parser->source, location_join(name->at, parser->previous),
		    "wrong arguments; write %s(%s)", name->text,
		    (char *)source_keep(parser->source, buffer_string(&names)));
}

static struct expansion *read_call(struct parser *parser, const struct token *name)
{
	struct expansion *call = source_allocate(
		parser->source, 1, sizeof(*call) + MAX_PARAMETERS * sizeof(*call->arguments));
	const bool has_arguments = parser_takes(parser, "(");

	*call = (struct expansion){ NULL, parser->expansion, parser->call,
				    parser->expansion_count };
	while (has_arguments && !parser_takes(parser, ")")) {
		if (call->count == MAX_PARAMETERS)
			fail_arguments(parser, name);
		if (call->count)
			parser_expect(parser, ",");
		call->arguments[call->count].first = parser->token;
		skip_until(parser, ",)", "`)`");
		call->arguments[call->count++].end = location_end(parser->previous);
	}
	call->macro = find_macro(parser, name->text, call);
	if (!call->macro)
		fail_arguments(parser, name);
	for (const struct expansion *outer = call->caller; outer; outer = outer->caller) {
		if (outer->macro == call->macro)
			source_fail(parser->source, name->at,
				    "%s uses itself, which would never end; use a loop",
				    name->text);
	}
	return call;
}

bool macro_enter(struct parser *parser, const struct token *name, struct detour *detour)
{
	struct expansion *outer = parser->expansion, *call;
	const ptrdiff_t index = find_parameter(outer, name->text);

	if (index < 0 && (definitions_find(&parser->constants, name->text) ||
			  !find_macro(parser, name->text, NULL)))
		return false;
	if (++parser->expansion_count > MAX_EXPANSIONS)
		source_fail(parser->source, name->at,
			    "macros are expanded over %d times; keep arguments in $variables",
			    MAX_EXPANSIONS);
	call = index < 0 ? read_call(parser, name) : NULL;
	*detour = (struct detour){
		.is_block = call && !call->macro->is_define,
		.end = call ? 0 : outer->arguments[index].end,
		.token = parser->token,
		.previous = parser->previous,
		.call = parser->call,
		.expansion = outer,
		.is_in_predicate = parser->is_in_predicate,
	};
	parser->is_in_predicate = false;
	if (!call) {
		parser->token = outer->arguments[index].first;
		parser->call = outer->caller_call;
		parser->expansion = outer->caller;
		return true;
	}
	if (call->macro->is_built_in && !parser->call.length)
		parser->call = location_join(name->at, parser->previous);
	parser->token = lexer_read(parser->source, call->macro->body, false);
	parser->expansion = call;
	return true;
}

void macro_leave(struct parser *parser, const struct detour *detour)
{
	if (detour->end && location_end(parser->previous) != detour->end)
		parser_fail_expecting(parser, "`,` or `)`");
	parser->token = detour->token;
	parser->previous = detour->previous;
	parser->call = detour->call;
	parser->expansion = detour->expansion;
	parser->is_in_predicate = detour->is_in_predicate;
}

/* A #define has no scope of its own. */
const char *macro_resolve(const struct parser *parser, const char *name, uint32_t *scope)
{
	const struct expansion *expansion = parser->expansion;

	for (; expansion; expansion = expansion->caller) {
		const ptrdiff_t index = find_parameter(expansion, name);

		if (index >= 0)
			name = expansion->arguments[index].first.text;
		else if (!expansion->macro->is_define)
			break;
	}
	*scope = expansion ? expansion->scope : 0;
	return name;
}
