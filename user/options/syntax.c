#include "options/syntax.h"

#include <ctype.h>

#include "util/number.h"

struct piece piece_of(const char *text)
{
	return (struct piece){ text, strlen(text) };
}

struct piece piece_after(struct piece piece, size_t count)
{
	return (struct piece){ piece.start + count, piece.length - count };
}

struct piece piece_trim(struct piece piece)
{
	while (piece.length && isspace((unsigned char)*piece.start))
		piece = piece_after(piece, 1);
	while (piece.length && isspace((unsigned char)piece.start[piece.length - 1]))
		piece.length--;
	return piece;
}

bool piece_is(struct piece piece, const char *word)
{
	return piece.length == strlen(word) && piece_skip(&piece, word);
}

bool piece_skip(struct piece *piece, const char *prefix)
{
	const size_t length = strlen(prefix);

	if (!piece->start || piece->length < length ||
	    strncasecmp(piece->start, prefix, length) != 0)
		return false;
	*piece = piece_trim(piece_after(*piece, length));
	return true;
}

/* From tpnid( to its ), or 0. Other parentheses need no partner, as in a file's name. */
static size_t length_of_id_list(struct piece piece)
{
	struct piece rest = piece;
	const char *end = piece_skip(&rest, "tpnid") && piece_skip(&rest, "(")
				  ? memchr(rest.start, ')', rest.length)
				  : NULL;

	return end ? end - piece.start : 0;
}

/* The offset of the first `wanted` outside braces, or the length. */
static size_t find_outside_braces(struct piece piece, char wanted)
{
	size_t depth = 0, offset = 0;

	for (; offset < piece.length && (depth || piece.start[offset] != wanted); offset++) {
		offset += length_of_id_list(piece_after(piece, offset));
		if (piece.start[offset] == '{')
			depth++;
		else if (piece.start[offset] == '}' && depth)
			depth--;
	}
	return offset;
}

struct piece piece_unwrap(struct piece piece)
{
	if (piece.length < 2 || *piece.start != '{' ||
	    find_outside_braces(piece_after(piece, 1), '}') != piece.length - 2)
		return piece;
	return piece_trim((struct piece){ piece.start + 1, piece.length - 2 });
}

bool piece_take_brackets(struct piece *piece)
{
	const struct piece whole = *piece;

	if (whole.length >= 2 && *whole.start == '(' && whole.start[whole.length - 1] == ')')
		*piece = piece_trim((struct piece){ whole.start + 1, whole.length - 2 });
	else
		*piece = piece_unwrap(whole);
	return piece->start != whole.start;
}

bool piece_next(struct piece *list, char separator, struct piece *item)
{
	size_t length;

	if (!list->start)
		return false;
	length = find_outside_braces(*list, separator);
	*item = piece_trim((struct piece){ list->start, length });
	*list = length < list->length ? piece_trim(piece_after(*list, length + 1))
				      : (struct piece){ 0 };
	return true;
}

size_t piece_split(struct piece list, struct piece *fields, size_t most)
{
	size_t count = 0;

	for (size_t i = 0; i < most; i++)
		fields[i] = piece_after(list, list.length);
	for (struct piece field; piece_next(&list, ',', &field); count++) {
		if (count < most)
			fields[count] = field;
	}
	return count;
}

bool piece_copy(struct piece piece, char *text, size_t size)
{
	if (piece.length >= size)
		return false;
	*(char *)mempcpy(text, piece.start, piece.length) = '\0';
	return true;
}

bool piece_number(struct piece piece, int64_t minimum, int64_t maximum, int64_t *number)
{
	char text[24];

	return piece_copy(piece, text, sizeof(text)) &&
	       number_parse(text, minimum, maximum, number);
}

bool piece_size(struct piece text, bool bare_is_bytes, uint64_t *size)
{
	char copy[16];
	const char *suffix;

	if (!piece_copy(text, copy, sizeof(copy)) || !number_parse_size(copy, size))
		return false;
	suffix = copy + strspn(copy, "0123456789");
	return *suffix ? strchr("kKmM", *suffix) != NULL : bare_is_bytes;
}

void syntax_underline(const struct syntax *syntax, struct piece place)
{
	error_underline(syntax->error, syntax->source, place.start - syntax->source, place.length);
}

int syntax_check_braces(const struct syntax *syntax, struct piece text)
{
	struct piece opening = { 0 };
	size_t depth = 0;

	for (size_t i = 0; i < text.length; i++) {
		const struct piece here = { text.start + i, 1 };

		if (*here.start == '{' && !depth++)
			opening = here;
		if (*here.start == '}' && !depth--)
			return syntax_fail(syntax, here,
					   "unbalanced braces: this } closes nothing; remove it");
	}
	return depth ? syntax_fail(syntax, opening,
				   "unbalanced braces: this { is never closed; add a }")
		     : 0;
}
