/* What the parser's files share. It is recursive descent, with one token in hand. */
#pragma once

#include "query/parse/lexer.h"
#include "query/parse/script.h"

struct named_constant {
	const char *name;
	uint64_t value;
};

struct parser {
	struct script *script;
	struct source *source;
	struct token token;
	struct location previous;
	uint32_t nesting;
	bool is_in_predicate;
	bool is_in_end;
	struct block block; /* the one being read */
	VECTOR(struct type *) structs;
	VECTOR(struct named_constant) constants;
};

void parser_advance(struct parser *parser);
/* These match a symbol or a name. */
bool parser_sees(const struct parser *parser, const char *text);
bool parser_takes(struct parser *parser, const char *text);
void parser_expect(struct parser *parser, const char *text);
_Noreturn void parser_fail_expecting(struct parser *parser, const char *what);
const char *parser_take_name(struct parser *parser, const char *what);
/* Call this on the way into anything that can nest, and lower `nesting` on the way out. */
void parser_descend(struct parser *parser);

/* The node runs from `start` to the last token taken. */
struct node *parser_make_node(struct parser *parser, struct location start, struct node node);
struct node *parse_expression(struct parser *parser);
/* An expression, or an assignment to one. */
struct node *parse_simple_statement(struct parser *parser);
/* A builtin, a constant or a call. */
struct node *parse_named(struct parser *parser);
/* Members up to a closing bracket. Returns how many. */
uint32_t parse_list(struct parser *parser, const char *closer, struct node **first);

bool parser_sees_type(const struct parser *parser);
const struct type *parse_type(struct parser *parser);
/* A struct, a union, an enum or a # line, if one starts at `offset`. Gives the offset after it. */
uint32_t parse_definition(struct parser *parser, uint32_t offset);

/* Adds the probe at `offset` to the script, and returns the offset after it. */
uint32_t parse_probe(struct parser *parser, uint32_t offset);

/* Whether the list, whose words have a space on each side, has this one. */
bool words_contain(const char *list, const char *word);
