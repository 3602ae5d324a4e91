#include "options/parser.h"

int parser_need_operator(const struct option_parser *parser, struct piece place, const char *what)
{
	if (parser->request->origin != FROM_APPLICATION)
		return 0;
	return parser_forbid(parser, place, "a traced program may not %s; use `tracenote set`",
			     what);
}

int parser_add_rule(const struct option_parser *parser, struct piece place,
		    const struct selector *selector, uint64_t bits)
{
	if (settings_add_rule(parser->settings, selector, bits))
		return 0;
	return parser_fail(parser, place,
			   "there are already %d selections; clear them with `none`, or use globs",
			   SETTINGS_MAX_RULES);
}
