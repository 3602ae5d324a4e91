/* What the files that parse options share. */
#pragma once

#include "options/settings.h"

struct option_parser {
	struct syntax syntax;
	struct settings *settings;
	const struct option_request *request;
	struct option_effects *effects;
	bool in_properties;
};

#define parser_fail(parser, place, ...) syntax_fail(&(parser)->syntax, place, __VA_ARGS__)
#define parser_forbid(parser, place, ...) ((void)parser_fail(parser, place, __VA_ARGS__), -EPERM)

static inline uint64_t apply_rule(const struct rule *rule, uint64_t bits)
{
	return rule->selector.removes ? bits & ~rule->bits : bits | rule->bits;
}

/* Appends a rule, and drops what it makes needless. `place` is for the error. */
int rules_add(const struct option_parser *parser, struct piece place,
	      const struct selector *selector, uint64_t bits);
void settings_remember(struct settings *settings, struct piece option);

/* Fails for a traced program, which may not do `what`. */
int parser_need_operator(const struct option_parser *parser, struct piece place, const char *what);
/* Of a function's plan, the bits that apply. */
uint64_t function_plan_mask(const struct settings *settings, const struct tracepoint *tracepoint);

int parse_methods(const struct option_parser *parser, struct piece value);
int parse_triggers(const struct option_parser *parser, struct piece value);
int parse_output(const struct option_parser *parser, struct piece value);
int parse_exception_output(const struct option_parser *parser, struct piece value);
/* A number and k or m, or with `bare_is_bytes` a number alone. */
bool parse_option_size(struct piece text, bool bare_is_bytes, uint64_t *size);
