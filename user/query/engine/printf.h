/* The pieces of a printf() format, for the checker and for the output. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define FORMAT_MAX_WIDTH 4096

enum piece_kind {
	PIECE_TEXT,
	PIECE_INTEGER,
	PIECE_FLOAT,
	PIECE_STRING,
	PIECE_BYTES,
	PIECE_INVALID,
};

struct format_piece {
	enum piece_kind kind;
	const char *text;
	size_t length;
	char flags[6];
	unsigned int width;
	int precision;     /* or -1 */
	unsigned int size; /* of the integer that the length modifier names */
	char letter;
	char variant; /* the x of %rx or the h of %rh */
};

/* `text` must not be empty. Returns the rest. */
const char *format_next_piece(const char *text, struct format_piece *piece);
