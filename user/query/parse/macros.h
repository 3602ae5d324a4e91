/*
 * Macros. A use is expanded by parsing the macro's text in its place, and an argument by parsing
 * the caller's text at each mention. Variables that are not parameters belong to the one expansion.
 */
#pragma once

#include "query/parse/parser.h"

/* Where the parser goes on after an expansion. */
struct detour {
	bool is_block; /* the text is in braces; otherwise it is an expression */
	uint32_t end;  /* where that expression must end, or 0 */
	struct token token;
	struct location previous;
	struct location call;
	struct expansion *expansion;
	bool is_in_predicate;
};

/* Finds every `macro` of the script, as one may be used before its definition. */
void macros_find(struct parser *parser);
/* The offset after the `macro` that starts at `offset`, or that offset if none does. */
uint32_t macros_skip(const struct parser *parser, uint32_t offset);
/* For a #define whose text, at `offset`, is an expression. */
void macros_define(struct parser *parser, const char *name, uint32_t offset);
void macros_undefine(struct parser *parser, const char *name);
bool macros_have_define(const struct parser *parser, const char *name);
bool macros_have(const struct parser *parser, const char *name);

/*
 * If the name just taken is a macro's or a parameter's, takes any arguments and goes to its text.
 */
bool macro_enter(struct parser *parser, const struct token *name, struct detour *detour);
void macro_leave(struct parser *parser, const struct detour *detour);
/* The caller's name for a $variable or a @map that is a parameter. It also sets `*scope`. */
const char *macro_resolve(const struct parser *parser, const char *name, uint32_t *scope);
