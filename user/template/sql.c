#include "template/sql.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#define MAX_TRACKED_DEPTH 64

/* Each list has a space on both sides of each word. */
static const char statement_starts[] =
	" abort alter analyse analyze attach begin call checkpoint close cluster comment commit copy"
	" create deallocate declare delete describe detach discard do drop end execute explain fetch"
	" grant import insert listen load lock merge move notify pragma prepare reassign refresh"
	" reindex release replace reset revoke rollback savepoint security select set show start"
	" table truncate unlisten update use vacuum values with ";
/* Any other word after a string may be the rest of it, past a quote that was not doubled. */
static const char after_strings[] =
	" and as asc at between by collate createdb createrole cross csv day delimiter desc else"
	" encoding end escape except fetch for from full group having header hour ilike immutable in"
	" inner intersect into is join language left like limit login minute month nologin not null"
	" offset on options or order quote returning right second similar stable strict superuser then"
	" to union using valid volatile when where window with year ";
/* After these, a minus is a sign. */
static const char before_values[] =
	" and between by case default else in limit not offset or return select then values when"
	" where ";
static const char constants[] = " false null true ";
static const char string_prefixes[] = " b e n x ";

enum token_kind {
	TOKEN_END,
	TOKEN_WORD,
	TOKEN_QUOTED_NAME,
	TOKEN_STRING,
	TOKEN_NUMBER,
	TOKEN_PARAMETER,
	TOKEN_SYMBOL,
	TOKEN_UNCLOSED, /* a quote or a comment that runs to the end */
	TOKEN_UNSURE,   /* dialects differ on where it ends */
};

struct token {
	enum token_kind kind;
	const char *start;
	const char *end;
	bool follows_space;
};

/* An open parenthesis or bracket. */
struct group {
	size_t start;    /* in the shape */
	size_t last_row; /* the start of the row before it, after VALUES; or 0 */
	bool is_list;    /* after IN or ARRAY */
	bool is_row;
	bool is_call;
};

struct shaper {
	const char *end;
	char *out;
	size_t length;
	size_t before_strings; /* the length at the first string, or SIZE_MAX */
	struct token previous;
	struct token before_previous;
	bool starts_statement;
	bool may_set_password; /* which may then follow without quotes */
	bool has_identified;
	bool has_between;
	size_t depth;
	struct group groups[MAX_TRACKED_DEPTH];
	size_t last_row; /* where the row that has just closed starts, or 0 */
};

/* ---- Tokens ---- */

static bool is_word_byte(char byte)
{
	return isalnum((unsigned char)byte) || byte == '_' || (byte & 0x80);
}

static bool starts_with(const char *at, const char *end, const char *prefix)
{
	return (size_t)(end - at) >= strlen(prefix) && memcmp(at, prefix, strlen(prefix)) == 0;
}

static bool is_among(struct token token, const char *words)
{
	const size_t length = token.end - token.start;
	char word[16] = " ";

	if (token.kind != TOKEN_WORD || length + sizeof("  ") > sizeof(word))
		return false;
	for (size_t i = 0; i < length; i++)
		word[1 + i] = (char)tolower((unsigned char)token.start[i]);
	word[1 + length] = ' ';
	return strstr(words, word);
}

static bool is_symbol(struct token token, const char *symbols)
{
	return token.kind == TOKEN_SYMBOL && *token.start && strchr(symbols, *token.start);
}

/* These three return where it ends, or NULL if it does not. Block comments nest. */
static const char *skip_comment(const char *at, const char *end)
{
	for (size_t depth = 0; at < end;) {
		const bool opens = starts_with(at, end, "/*"), closes = starts_with(at, end, "*/");

		at += opens || closes ? 2 : 1;
		depth += opens - closes;
		if (!depth)
			return at;
	}
	return NULL;
}

static const char *skip_quoted(const char *at, const char *end, bool has_escapes)
{
	for (const char quote = *at++; at < end; at++) {
		if (at + 1 < end && (*at == quote ? at[1] == quote : has_escapes && *at == '\\'))
			at++;
		else if (*at == quote)
			return at + 1;
	}
	return NULL;
}

static const char *skip_dollar_quoted(const char *at, const char *tag_end, const char *end)
{
	const char *closing = memmem(tag_end, end - tag_end, at, tag_end - at);

	return closing ? closing + (tag_end - at) : NULL;
}

static const char *skip_word(const char *at, const char *end, bool takes_dollars)
{
	while (at < end && (is_word_byte(*at) || (takes_dollars && *at == '$')))
		at++;
	return at;
}

static const char *skip_number(const char *at, const char *end)
{
	for (at++; at < end; at++) {
		if (!is_word_byte(*at) && *at != '.' &&
		    !((*at == '-' || *at == '+') && tolower((unsigned char)at[-1]) == 'e'))
			break;
	}
	return at;
}

static struct token closed_token(enum token_kind kind, const char *start, const char *end)
{
	return (struct token){ end ? kind : TOKEN_UNCLOSED, start, end };
}

/* A backslash escapes a quote in MySQL, and in PostgreSQL only after E. */
static struct token read_quoted(const char *start, const char *quote, const char *end)
{
	const char *escaped = skip_quoted(quote, end, true);

	if (tolower((unsigned char)*start) != 'e' && escaped != skip_quoted(quote, end, false))
		return (struct token){ TOKEN_UNSURE, start };
	return closed_token(*quote == '\'' ? TOKEN_STRING : TOKEN_QUOTED_NAME, start, escaped);
}

static struct token read_dollar(const char *at, const char *end)
{
	const char *word_end = skip_word(at + 1, end, false), *digit = at + 1;

	while (digit < word_end && isdigit((unsigned char)*digit))
		digit++;
	if (digit == word_end && digit > at + 1 && !starts_with(digit, end, "$"))
		return (struct token){ TOKEN_PARAMETER, at, word_end };
	if (!starts_with(word_end, end, "$"))
		return (struct token){ TOKEN_UNSURE, at };
	return closed_token(TOKEN_STRING, at, skip_dollar_quoted(at, word_end + 1, end));
}

static struct token read_token(const char *at, const char *end)
{
	const struct token word = { TOKEN_WORD, at, skip_word(at, end, true) };

	if (at == end)
		return (struct token){ TOKEN_END, at, at };
	if (*at == '\'' || *at == '"' || *at == '`')
		return read_quoted(at, at, end);
	if (*at == '$')
		return read_dollar(at, end);
	if (*at == '?')
		return (struct token){ TOKEN_PARAMETER, at, at + 1 };
	if (isdigit((unsigned char)*at) ||
	    (*at == '.' && at + 1 < end && isdigit((unsigned char)at[1])))
		return (struct token){ TOKEN_NUMBER, at, skip_number(at, end) };
	if (starts_with(word.end, end, "'") && is_among(word, string_prefixes))
		return read_quoted(at, word.end, end);
	/* In MySQL this starts a comment, and in PostgreSQL an operator such as #>. */
	if (*at == '#' && !starts_with(at, end, "#>") && !starts_with(at, end, "#-"))
		return (struct token){ TOKEN_UNSURE, at };
	return word.end > at ? word : (struct token){ TOKEN_SYMBOL, at, at + 1 };
}

static struct token next_token(const char *at, const char *end)
{
	const char *const start = at;
	struct token token;

	while (at && at < end) {
		if (isspace((unsigned char)*at))
			at++;
		else if (starts_with(at, end, "--"))
			at = memchr(at, '\n', end - at) ?: end;
		else if (starts_with(at, end, "/*"))
			at = skip_comment(at, end);
		else
			break;
	}
	token = at ? read_token(at, end) : (struct token){ TOKEN_UNCLOSED, start };
	token.follows_space = at != start;
	return token;
}

/* ---- The shape ---- */

static void add(struct shaper *shaper, struct token token, const char *text, size_t length)
{
	if (token.follows_space && shaper->length)
		shaper->out[shaper->length++] = ' ';
	memcpy(shaper->out + shaper->length, text, length);
	shaper->length += length;
}

static struct group *innermost(struct shaper *shaper)
{
	return shaper->depth && shaper->depth <= MAX_TRACKED_DEPTH
		       ? &shaper->groups[shaper->depth - 1]
		       : NULL;
}

static void open_group(struct shaper *shaper, struct token token)
{
	const bool is_next_row = shaper->last_row && is_symbol(shaper->previous, ",");

	add(shaper, token, token.start, 1);
	shaper->depth++;
	if (innermost(shaper))
		*innermost(shaper) =
			(struct group){ shaper->length - 1, is_next_row ? shaper->last_row : 0,
					is_among(shaper->previous, " array in "),
					is_next_row || is_among(shaper->previous, " value values "),
					shaper->previous.kind == TOKEN_WORD &&
						!is_among(shaper->before_previous, " into ") };
}

/* A list of values alone becomes one, and a row that is like the one before it is dropped. */
static void close_group(struct shaper *shaper, struct token token)
{
	const struct group group = innermost(shaper) ? *innermost(shaper) : (struct group){ 0 };
	char *const out = shaper->out, *const inside = out + group.start + 1;
	size_t size = group.is_list ? shaper->length - group.start - 1 : 0;

	while (size && inside[size - 1] && strchr("?$0123456789, ", inside[size - 1]))
		size--;
	if (group.is_list && !size && shaper->length > group.start + 1) {
		*inside = '?';
		shaper->length = group.start + 2;
		token.follows_space = false;
	}
	add(shaper, token, token.start, 1);
	shaper->depth -= shaper->depth > 0;
	shaper->last_row = group.is_row ? group.start : 0;
	size = shaper->length - group.start;
	if (group.last_row && group.last_row + size < group.start &&
	    memcmp(out + group.last_row, out + group.start, size) == 0) {
		shaper->last_row = group.last_row;
		shaper->length = group.last_row + size;
	}
}

/* MySQL writes strings in double quotes too, and people who use PostgreSQL do so by mistake. */
static bool may_be_value(struct shaper *shaper, struct token name)
{
	const struct group *group = innermost(shaper);
	const struct token next = next_token(name.end, shaper->end);

	if (is_symbol(next, ".(") || is_symbol(shaper->previous, "."))
		return false;
	return is_symbol(shaper->previous, "=<>") ||
	       is_among(shaper->previous, " between else ilike like password then when ") ||
	       (is_among(shaper->previous, " and ") && shaper->has_between) ||
	       (group && group->is_call && (is_symbol(next, ",)") || next.kind == TOKEN_END)) ||
	       (group && (group->is_list || group->is_row));
}

static bool is_literal(struct shaper *shaper, struct token token)
{
	if (token.kind == TOKEN_STRING || token.kind == TOKEN_NUMBER)
		return true;
	if (token.kind == TOKEN_QUOTED_NAME)
		return may_be_value(shaper, token);
	return is_among(token, constants) && !is_among(shaper->previous, " is not ");
}

/* Makes a sign part of the number that follows it. */
static struct token join_sign(const struct shaper *shaper, struct token token)
{
	const struct token number =
		is_symbol(token, "-") ? read_token(token.end, shaper->end) : token;

	if (number.kind == TOKEN_NUMBER && number.start != token.start &&
	    (shaper->previous.kind == TOKEN_SYMBOL ? !is_symbol(shaper->previous, ")]")
						   : is_among(shaper->previous, before_values)))
		return (struct token){ TOKEN_NUMBER, token.start, number.end, token.follows_space };
	return token;
}

static bool is_assignment(struct token token)
{
	return is_symbol(token, "=") || is_among(token, " to ");
}

/* Whether the token cannot stand here, so that it and what follows may be anything. */
static bool is_out_of_place(const struct shaper *shaper, struct token token)
{
	if (shaper->starts_statement)
		return !is_symbol(token, "(;") && !is_among(token, statement_starts);
	if ((shaper->has_identified && is_among(shaper->previous, " by ")) ||
	    (shaper->may_set_password &&
	     is_among(is_assignment(shaper->previous) ? shaper->before_previous : shaper->previous,
		      " password ")))
		return token.kind != TOKEN_STRING && token.kind != TOKEN_PARAMETER &&
		       !is_among(token, constants) && !is_assignment(token);
	return shaper->previous.kind == TOKEN_STRING && token.kind != TOKEN_SYMBOL &&
	       token.kind != TOKEN_STRING &&
	       !(token.follows_space && is_among(token, after_strings));
}

static void take_token(struct shaper *shaper, struct token token)
{
	if (token.kind == TOKEN_STRING && shaper->before_strings == SIZE_MAX)
		shaper->before_strings = shaper->length;
	if (is_literal(shaper, token))
		add(shaper, token, "?", 1);
	else if (is_symbol(token, "(["))
		open_group(shaper, token);
	else if (is_symbol(token, ")]"))
		close_group(shaper, token);
	else
		add(shaper, token, token.start, token.end - token.start);
	if (!is_symbol(token, ",)"))
		shaper->last_row = 0;
	shaper->may_set_password |=
		shaper->starts_statement && is_among(token, " alter create grant set ");
	shaper->has_identified |= is_among(token, " identified ");
	shaper->has_between |= is_among(token, " between ");
	shaper->starts_statement =
		is_symbol(token, ";") || (shaper->starts_statement && is_symbol(token, "("));
	shaper->before_previous = shaper->previous;
	shaper->previous = token;
}

struct sql_shape sql_shape(const char *text, size_t length, bool is_cut, char *out)
{
	struct shaper shaper = { text + length, out, .before_strings = SIZE_MAX,
				 .starts_statement = true };
	struct token token = next_token(text, shaper.end);

	for (; token.kind != TOKEN_END && token.kind != TOKEN_UNCLOSED &&
	       token.kind != TOKEN_UNSURE && !is_out_of_place(&shaper, token);
	     token = next_token(token.end, shaper.end))
		take_token(&shaper, token = join_sign(&shaper, token));
	/* A whole statement with a quote too many may have had it anywhere. */
	if (token.kind == TOKEN_UNCLOSED && !is_cut && shaper.before_strings < shaper.length)
		shaper.length = shaper.before_strings;
	is_cut |= token.kind != TOKEN_END;
	while (!is_cut && shaper.length &&
	       (out[shaper.length - 1] == ';' || out[shaper.length - 1] == ' '))
		shaper.length--;
	return (struct sql_shape){ shaper.length, is_cut };
}
