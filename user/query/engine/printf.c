#include "query/engine/printf.h"

#include <stdlib.h>
#include <string.h>

static unsigned int read_width(const char **next)
{
	unsigned int width = 0;

	for (; **next >= '0' && **next <= '9'; ++*next)
		width = width > FORMAT_MAX_WIDTH ? width : width * 10 + **next - '0';
	return width;
}

static enum piece_kind kind_of(char letter)
{
	if (letter && strchr("diuxXocp", letter))
		return PIECE_INTEGER;
	if (letter && strchr("fFeEgGaA", letter))
		return PIECE_FLOAT;
	return letter == 's' ? PIECE_STRING : letter == 'r' ? PIECE_BYTES : PIECE_INVALID;
}

const char *format_next_piece(const char *text, struct format_piece *piece)
{
	const char *next = text + 1;

	*piece = (struct format_piece){ PIECE_TEXT, text, 1, .precision = -1, .size = 4 };
	if (*text != '%') {
		piece->length = strcspn(text, "%");
		return text + piece->length;
	}
	if (*next == '%')
		return next + 1;
	for (; *next && strchr("-+ #0", *next); next++) {
		if (!strchr(piece->flags, *next))
			piece->flags[strlen(piece->flags)] = *next;
	}
	piece->width = read_width(&next);
	if (*next == '.') {
		next++;
		piece->precision = (int)read_width(&next);
	}
	for (; *next && strchr("hljzt", *next); next++)
		piece->size = *next != 'h' ? 8 : piece->size == 4 ? 2 : 1;
	piece->letter = *next;
	next += *next != '\0';
	if (piece->letter == 'r' && (*next == 'x' || *next == 'h'))
		piece->variant = *next++;
	piece->length = next - text;
	piece->kind = piece->width > FORMAT_MAX_WIDTH || piece->precision > FORMAT_MAX_WIDTH
			      ? PIECE_INVALID
			      : kind_of(piece->letter);
	return next;
}
