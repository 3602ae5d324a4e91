#include "options/methods.h"

#include "elf/demangle.h"
#include "options/rules.h"
#include "util/text.h"

#define MAX_FILE_NAME 255

int method_parse(const struct syntax *syntax, struct piece item, unsigned int ends,
		 struct selector *selector)
{
	char *slash, *glob = selector->parts + 1;

	*selector = (struct selector){ .function_ends = ends, .name = 1, .level = -1 };
	item = piece_unwrap(item);
	if (!piece_copy(item, selector->text, sizeof(selector->text)))
		return syntax_fail(syntax, item, "this is over %d characters long; shorten it",
				   SELECTOR_MAX_LENGTH);
	piece_copy(item, glob, sizeof(selector->parts) - 1);
	slash = strchr(glob, '/');
	if (slash && !memmem(glob, slash - glob, "operator", strlen("operator"))) {
		memmove(selector->parts, glob, slash - glob);
		slash[-1] = '\0';
		selector->name = slash + 1 - selector->parts;
		glob = slash + 1;
	}
	if (!*glob || *selector->text == '!' || (strchr(glob, '/') && !strstr(glob, "operator")))
		return syntax_fail(
			syntax, item,
			"expected functions, such as checkout, shop::Cart::* or libz/deflate*; name a file without its folder");
	if (text_ends_with(glob, "()") && !text_ends_with(glob, "operator()"))
		return syntax_fail(
			syntax, piece_after(item, item.length - 2),
			"a function's arguments are not recorded; leave out the (), or read them with `tracenote query`");
	return 0;
}

int parse_methods(const struct option_parser *parser, struct piece value)
{
	const bool all_removed = piece_skip(&value, "!");
	int result = parser_need_operator(parser, value, "trace functions");

	value = piece_unwrap(value);
	for (struct piece item; !result && piece_next(&value, ',', &item);) {
		const bool removes = piece_skip(&item, "!") || all_removed;
		struct selector selector;

		result = method_parse(&parser->syntax, item, END_BOTH, &selector);
		selector.removes = removes;
		if (!result)
			result = rules_add(parser, item, &selector, PLAN_METHOD);
	}
	return result;
}

static void cut_at(char *text, const char *ending)
{
	char *found = strstr(text, ending);

	if (found)
		*found = '\0';
}

static bool is_runtime_library(const char *stem)
{
	static const char *const patterns[] = { "libc",        "libc-*",   "libm",      "libm-*",
						"ld",          "ld-*",     "libdl",     "librt",
						"libpthread*", "libgcc_s", "libstdc++", "libc++*",
						"libtracenote" };

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		if (text_matches(patterns[i], stem))
			return true;
	}
	return false;
}

bool method_searches(const struct selector *selector, const char *path)
{
	const char *file = selector->parts, *slash = strrchr(path, '/');
	char name[MAX_FILE_NAME + 1];
	bool is_library;

	*(char *)mempcpy(name, slash ? slash + 1 : path,
			 strnlen(slash ? slash + 1 : path, MAX_FILE_NAME)) = '\0';
	cut_at(name, " (deleted)");
	if (*file && text_matches(file, name))
		return true;
	is_library = strstr(name, ".so");
	cut_at(name, ".so");
	if (*file)
		return text_matches(file, name);
	return selector->removes || !strpbrk(selector->parts + selector->name, "*?") ||
	       !is_library || !is_runtime_library(name);
}

/* Leaves out the parameters and all after them, ABI tags, and a suffix such as .part.0. */
static void make_bare(const char *name, char bare[MAX_FUNCTION_NAME + 1])
{
	const char *end = strrchr(name, ')');
	size_t depth = 0;

	for (; end && end > name && (depth += (*end == ')') - (*end == '(')); end--)
		continue;
	if (!end)
		end = name + strcspn(name, ".");
	for (const char *limit = bare + MAX_FUNCTION_NAME; name < end && bare < limit; name++) {
		if (text_starts_with(name, "[abi:"))
			name += strcspn(name, "]");
		else
			*bare++ = *name;
	}
	*bare = '\0';
}

static bool matches_name(const struct selector *selector, const char *name)
{
	const char *glob = selector->parts + selector->name;
	char bare[MAX_FUNCTION_NAME + 1];

	make_bare(name, bare);
	/* Or *Cart* would match every function that takes a Cart. */
	return text_matches(glob, bare) || (strpbrk(glob, "(.") && text_matches(glob, name));
}

bool method_matches(const struct selector *selector, const char *path, const char *name)
{
	return matches_name(selector, name) && method_searches(selector, path);
}

bool method_matches_tracepoint(const struct selector *selector, const struct tracepoint *tracepoint)
{
	if (!tracepoint->is_function || !matches_name(selector, tracepoint->spans.items[0]))
		return false;
	vector_for_each(site, &tracepoint->sites) {
		if (method_searches(selector, (*site)->object->path))
			return true;
	}
	return false;
}

static bool adds_functions(const struct rule *rule)
{
	return rule->selector.function_ends && !rule->selector.removes;
}

bool settings_name_function(const struct settings *settings, uint64_t since)
{
	vector_for_each(rule, &settings->rules) {
		if (adds_functions(rule) && rule->serial > since)
			return true;
	}
	return false;
}

bool settings_search_file(const struct settings *settings, const char *path)
{
	vector_for_each(rule, &settings->rules) {
		if (adds_functions(rule) && method_searches(&rule->selector, path))
			return true;
	}
	return false;
}

bool settings_want_function(const struct settings *settings, const char *path, const char *name)
{
	uint64_t bits = 0;

	vector_for_each(rule, &settings->rules) {
		if (rule->selector.function_ends && method_matches(&rule->selector, path, name))
			bits = apply_rule(rule, bits);
	}
	return bits;
}

/* A function that only method{} names has just those triggers, unless one needs a record. */
uint64_t function_plan_mask(const struct settings *settings, const struct tracepoint *tracepoint)
{
	uint64_t own = 0;

	vector_for_each(rule, &settings->rules) {
		const struct selector *selector = &rule->selector;

		if (selector->function_ends
			    ? method_matches_tracepoint(selector, tracepoint)
			    : selector->removes && selector_matches(selector, tracepoint))
			own = apply_rule(rule, own);
	}
	return own & (PLAN_METHOD | settings_stack_triggers(settings)) ? ~PLAN_METHOD : own;
}
