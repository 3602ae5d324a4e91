#include "elf/spelling.h"

#include <ctype.h>

#include "util/text.h"

#define CODE_POINT_MASK 0x1fffff /* what four bytes of UTF-8 can hold */

static uint32_t read_digits(const char **next, unsigned int base, size_t most)
{
	static const char digits[] = "0123456789abcdef";
	uint32_t number = 0;

	for (const char *digit;
	     most && (digit = memchr(digits, tolower((unsigned char)**next), base)); most--) {
		number = number * base + (digit - digits);
		++*next;
	}
	return number;
}

/* `next` is just past the backslash. */
static const char *decode_escape(const char *next, struct buffer *out)
{
	static const char letters[] = "abefnrtvE", meanings[] = "\a\b\033\f\n\r\t\v\033";
	const char letter = *next;

	if (letter >= '0' && letter <= '7') {
		buffer_add_char(out, (char)read_digits(&next, 8, 3));
		return next;
	}
	next++;
	if (letter == 'x')
		buffer_add_char(out, (char)read_digits(&next, 16, SIZE_MAX));
	else if (letter == 'u' || letter == 'U')
		utf8_encode(out, read_digits(&next, 16, letter == 'u' ? 4 : 8) & CODE_POINT_MASK);
	else if (strchr(letters, letter))
		buffer_add_char(out, meanings[strchr(letters, letter) - letters]);
	else
		buffer_add_char(out, letter);
	return next;
}

/* R"delimiter(text)delimiter", with `next` at the R. */
static const char *decode_raw(const char *next, struct buffer *out)
{
	const char *delimiter = next + 2, *start = strchr(delimiter, '('), *end;
	char *closing;

	if (!start)
		return NULL;
	closing = string_format(")%.*s\"", (int)(start - delimiter), delimiter);
	end = strstr(start, closing);
	if (end) {
		buffer_add(out, start + 1, end - start - 1);
		end += strlen(closing);
	}
	free(closing);
	return end;
}

/* Returns the end of the string or character literal at `next`, or NULL if it has none. */
static const char *decode_quoted(const char *next, struct buffer *out)
{
	const char quote = *next;

	if (quote == 'R')
		return decode_raw(next, out);
	for (next++; *next && *next != quote;) {
		if (*next == '\\' && next[1])
			next = decode_escape(next + 1, out);
		else
			buffer_add_char(out, *next++);
	}
	return *next ? next + 1 : NULL;
}

static bool starts_string(const char *text)
{
	return *text == '"' || text_starts_with(text, "R\"");
}

char *spelling_decode_literal(const char *spelling)
{
	struct buffer text = { 0 };

	while (spelling && *(spelling += strspn(spelling, " "))) {
		if (text_starts_with(spelling, "u8"))
			spelling += 2;
		spelling = starts_string(spelling) ? decode_quoted(spelling, &text) : NULL;
	}
	if (spelling)
		return buffer_string(&text);
	buffer_free(&text);
	return NULL;
}

static void add_argument(string_vector *arguments, const char *start, const char *end)
{
	char *copy = string_slice(start, end - start);

	vector_push(arguments, string_copy(text_trim(copy)));
	free(copy);
}

void spelling_split_arguments(const char *spelling, size_t most, string_vector *arguments)
{
	const char *start = spelling, *next = spelling;
	struct buffer skipped = { 0 };
	int depth = 0;

	while (*next && arguments->count + 1 < most) {
		/* In 1'000 the quote separates digits. */
		const bool in_number = next > spelling && isdigit((unsigned char)next[-1]);

		if (starts_string(next) || (*next == '\'' && !in_number)) {
			const char *end = decode_quoted(next, &skipped);

			next = end ? end : next + strlen(next);
			continue;
		}
		depth += (*next == '(') - (*next == ')');
		if (*next++ == ',' && !depth) {
			add_argument(arguments, start, next - 1);
			start = next;
		}
	}
	add_argument(arguments, start, start + strlen(start));
	buffer_free(&skipped);
}
