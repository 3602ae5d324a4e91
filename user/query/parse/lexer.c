#include "query/parse/lexer.h"

#include <ctype.h>

#include "util/number.h"
#include "util/text.h"

#define MAX_STRING_LITERAL 4000

/* Longest first, as the first match is taken. */
static const char *const symbols[] = {
	"<<=", ">>=", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--",
	"->",  "..",  "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "+",  "-",
	"*",   "/",   "%",  "&",  "|",  "^",  "~",  "!",  "<",  ">",  "=",  "?",
	":",   ";",   ",",  ".",  "(",  ")",  "[",  "]",  "{",  "}",  "#",
};

uint32_t lexer_skip_blanks(struct source *source, uint32_t offset)
{
	const char *next = source->text + offset;

	for (;;) {
		next += strspn(next, " \t\r\n\f\v");
		if (text_starts_with(next, "//") || text_starts_with(next, "#!")) {
			next += strcspn(next, "\r\n");
		} else if (text_starts_with(next, "/*")) {
			const char *end = strstr(next + 2, "*/");

			if (!end)
				source_fail(source, (struct location){ next - source->text, 2 },
					    "this comment never ends; close it with */");
			next = end + 2;
		} else {
			return next - source->text;
		}
	}
}

static size_t name_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_')
		length++;
	return length;
}

/* 16, which is no digit in any base here, for any other character. */
static unsigned int digit_value(char character)
{
	if (isdigit((unsigned char)character))
		return character - '0';
	return isxdigit((unsigned char)character) ? tolower((unsigned char)character) - 'a' + 10
						  : 16;
}

/* In nanoseconds; 0 for any other suffix. */
static uint64_t duration_of(const char *suffix, size_t length)
{
	char text[sizeof("1ms")] = "1";
	uint64_t nanoseconds;

	if (!length || length > strlen("ms"))
		return 0;
	memcpy(text + 1, suffix, length);
	return isalpha((unsigned char)*suffix) && number_parse_duration(text, &nanoseconds)
		       ? nanoseconds
		       : 0;
}

static void read_integer(struct source *source, struct token *token)
{
	const char *next = source->text + token->at.offset, *end = next + name_length(next),
		   *digits;
	unsigned int base = next[0] == '0' ? 8 : 10;
	bool overflows = false;
	uint64_t unit;

	token->kind = TOKEN_INTEGER;
	token->at.length = end - next;
	if (next[0] == '0' && tolower((unsigned char)next[1]) == 'x') {
		base = 16;
		next += 2;
	}
	for (digits = next; *next == '_' || digit_value(*next) < base; next++) {
		if (*next != '_')
			overflows |= __builtin_mul_overflow(token->number, base, &token->number) ||
				     __builtin_add_overflow(token->number, digit_value(*next),
							    &token->number);
	}
	if (tolower((unsigned char)*next) == 'e' && isdigit((unsigned char)next[1])) {
		char *rest;

		for (uint64_t power = strtoull(next + 1, &rest, 10);
		     power && token->number && !overflows; power--)
			overflows = __builtin_mul_overflow(token->number, 10, &token->number);
		next = rest;
	}
	unit = next + strspn(next, "uUlL") == end ? 1 : duration_of(next, end - next);
	overflows |= __builtin_mul_overflow(token->number, unit, &token->number);
	if (next == digits || !unit)
		source_fail(source, token->at,
			    "this is not a number; write one as 42, 0x2a, 052, 1e6, 1_000 or 10ms");
	if (overflows)
		source_fail(source, token->at,
			    "this number does not fit in 64 bits; use a smaller one");
}

static void read_number(struct source *source, struct token *token, bool after_dot)
{
	const char *start = source->text + token->at.offset;
	const char *point = start + strspn(start, "0123456789");
	double real;
	char *end;

	if (after_dot || point[0] != '.' || !isdigit((unsigned char)point[1])) {
		read_integer(source, token);
		return;
	}
	real = strtod(start, &end);
	token->kind = TOKEN_FLOAT;
	token->at.length = end - start;
	memcpy(&token->number, &real, sizeof(real));
}

/* Moves `*next` past the escape. Returns -1 for one that is not known. */
static int read_escape(const char **next)
{
	static const char letters[] = "ntrabfve\\\"'", meanings[] = "\n\t\r\a\b\f\v\033\\\"'";
	const char *found = **next ? strchr(letters, **next) : NULL;
	const unsigned int base = **next == 'x' ? 16 : 8, most = base == 16 ? 2 : 3;
	unsigned int value = 0, count = 0;

	if (found) {
		++*next;
		return (unsigned char)meanings[found - letters];
	}
	for (*next += base == 16; count < most && digit_value(**next) < base; count++, ++*next)
		value = value * base + digit_value(**next);
	return count && value <= UINT8_MAX ? (int)value : -1;
}

static void read_string(struct source *source, struct token *token)
{
	const char *start = source->text + token->at.offset, *next = start + 1;
	char text[MAX_STRING_LITERAL];
	size_t length = 0;

	while (*next != '"') {
		const struct location at = { next - source->text, 2 };
		int character = (unsigned char)*next++;

		if (!character || character == '\n')
			source_fail(source, token->at, "this string never ends; close it with \"");
		if (character == '\\' && (character = read_escape(&next)) < 0)
			source_fail(source, at, "unknown escape; write \\\\ for a backslash");
		if (length == sizeof(text))
			source_fail(source, token->at,
				    "this string is over %d bytes long; split it",
				    MAX_STRING_LITERAL);
		text[length++] = (char)character;
	}
	token->kind = TOKEN_STRING;
	token->at.length = next + 1 - start;
	token->text = source_keep(source, string_slice(text, length));
}

static void read_symbol(struct source *source, struct token *token)
{
	const char *start = source->text + token->at.offset;

	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		if (start[0] == symbols[i][0] && text_starts_with(start, symbols[i])) {
			token->kind = TOKEN_SYMBOL;
			token->text = symbols[i];
			token->at.length = strlen(symbols[i]);
			return;
		}
	}
	/* Underlines the whole of a UTF-8 character. */
	while ((start[token->at.length] & 0xc0) == 0x80)
		token->at.length++;
	source_fail(source, token->at, "unexpected character; %s",
		    *start == '\'' || *start & 0x80 ? "strings go in plain double quotes"
						    : "remove it");
}

struct token lexer_read(struct source *source, uint32_t offset, bool after_dot)
{
	struct token token = { .at = { lexer_skip_blanks(source, offset), 1 } };
	const char *start = source->text + token.at.offset;

	if (!*start) {
		/* The caret then goes just after the last token, and not on a line of its own. */
		token = (struct token){ TOKEN_END, { offset, 0 }, "" };
	} else if (isdigit((unsigned char)*start)) {
		read_number(source, &token, after_dot);
	} else if (*start == '"') {
		read_string(source, &token);
	} else if (*start == '$' && (start[1] == '#' || (start[1] >= '1' && start[1] <= '9'))) {
		token.kind = TOKEN_PARAMETER;
		token.number = strtoull(start + 1, NULL, 10);
		token.at.length += start[1] == '#' ? 1 : strspn(start + 1, "0123456789");
	} else if (*start == '@' || name_length(start + (*start == '$'))) {
		token.kind = *start == '@'   ? TOKEN_MAP
			     : *start == '$' ? TOKEN_VARIABLE
					     : TOKEN_NAME;
		token.at.length += name_length(start + 1);
	} else {
		read_symbol(source, &token);
	}
	if (!token.text)
		token.text = source_keep(source, string_slice(start, token.at.length));
	return token;
}
