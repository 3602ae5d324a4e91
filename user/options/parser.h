/* The state of one parse, and the helpers that each option's parser uses. */
#pragma once

#include "options/request.h"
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

/* Fails if the request is from a traced program, which may not do `what`. */
int parser_need_operator(const struct option_parser *parser, struct piece place, const char *what);
/* As settings_add_rule, with an error at `place`. */
int parser_add_rule(const struct option_parser *parser, struct piece place,
		    const struct selector *selector, uint64_t bits);
