#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "util/text.h"
#include "util/write.h"

/* How much of a long line is shown before the mark. */
#define CONTEXT_BEFORE_MARK 80
#define SOURCE_INDENT 4

void error_describe(struct error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
	error->source[0] = '\0';
}

void error_prefix(struct error *error, const char *format, ...)
{
	char text[sizeof(error->text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	strncat(text, error->text, sizeof(text) - strlen(text) - 1);
	memcpy(error->text, text, sizeof(text));
}

void error_underline(struct error *error, const char *source, size_t offset, size_t length)
{
	size_t start = offset;
	size_t shown;

	while (start > 0 && source[start - 1] != '\n' && offset - start < CONTEXT_BEFORE_MARK)
		start--;
	shown = strcspn(source + start, "\r\n");
	if (shown >= sizeof(error->source))
		shown = sizeof(error->source) - 1;
	memcpy(error->source, source + start, shown);
	error->source[shown] = '\0';
	error->mark_start = offset - start < shown ? offset - start : shown;
	error->mark_length =
		length < shown - error->mark_start ? length : shown - error->mark_start;
}

/* Returns how many columns it takes. Tabs become spaces, so that the marks line up. */
static size_t add_source(struct buffer *out, const char *text, size_t length)
{
	const size_t start = out->length;
	size_t columns = 0;

	for (const char *tab; (tab = memchr(text, '\t', length)); text = tab + 1) {
		text_escape(out, text, tab - text);
		buffer_add_char(out, ' ');
		length -= tab - text + 1;
	}
	text_escape(out, text, length);
	for (size_t i = start; i < out->length; i++)
		columns += (out->data[i] & 0xc0) != 0x80;
	return columns;
}

void error_render(const struct error *error, struct buffer *out)
{
	const char *marked;
	size_t before, width;

	notice_render(out, error->text);
	if (!error->source[0])
		return;
	marked = error->source + error->mark_start;
	buffer_fill(out, ' ', SOURCE_INDENT);
	before = add_source(out, error->source, error->mark_start);
	width = add_source(out, marked, error->mark_length);
	add_source(out, marked + error->mark_length, strlen(marked + error->mark_length));
	buffer_add_char(out, '\n');
	buffer_fill(out, ' ', SOURCE_INDENT + before);
	buffer_add_char(out, '^');
	buffer_fill(out, '~', width ? width - 1 : 0);
	buffer_add_char(out, '\n');
}

static void print_and_free(struct buffer *out)
{
	file_write_all(STDERR_FILENO, out->data, out->length);
	buffer_free(out);
}

void error_print(const struct error *error)
{
	struct buffer out = { 0 };

	error_render(error, &out);
	print_and_free(&out);
}

void notice_render(struct buffer *out, const char *text)
{
	buffer_add_string(out, "tracenote: ");
	text_escape(out, text, strlen(text));
	buffer_add_char(out, '\n');
}

void notice(const char *format, ...)
{
	struct buffer out = { 0 };
	va_list arguments;
	char text[ERROR_TEXT_SIZE];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	notice_render(&out, text);
	print_and_free(&out);
}
