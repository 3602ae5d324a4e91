/* Reads tokens one at a time, because the probes between blocks are not made of tokens. */
#pragma once

#include "query/tree/source.h"

enum token_kind {
	TOKEN_END,
	TOKEN_INTEGER,
	TOKEN_FLOAT,
	TOKEN_STRING,
	TOKEN_NAME,
	TOKEN_VARIABLE,
	TOKEN_MAP,
	TOKEN_PARAMETER, /* $1; `number` is 0 for $# */
	TOKEN_SYMBOL,
};

struct token {
	enum token_kind kind;
	struct location at;
	const char *text; /* a string's contents, or else the token as spelt */
	uint64_t number;  /* an integer, or a float's bits */
};

/* The offset of the first thing from `offset` on that is not white space or a comment. */
uint32_t lexer_skip_blanks(struct source *source, uint32_t offset);
/* With `after_dot` a number is an integer, so that $tuple.0.1 has no float in it. */
struct token lexer_read(struct source *source, uint32_t offset, bool after_dot);
