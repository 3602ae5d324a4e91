/* output= and exception.output=, and the tokens in their file names. */
#include <time.h>

#include "options/rules.h"
#include "os/clock.h"
#include "util/number.h"

#define MAX_GENERATIONS 36

bool parse_option_size(struct piece text, bool bare_is_bytes, uint64_t *size)
{
	char copy[16];
	const char *suffix;

	if (!piece_copy(text, copy, sizeof(copy)) || !number_parse_size(copy, size))
		return false;
	suffix = copy + strspn(copy, "0123456789");
	return *suffix ? strchr("kKmM", *suffix) != NULL : bare_is_bytes;
}

static int parse_path(const struct syntax *syntax, struct piece path, struct output_setting *output)
{
	*output = (struct output_setting){ 0 };
	if (!path.length || !piece_copy(path, output->path, sizeof(output->path)))
		return syntax_fail(syntax, path, "expected a file name of up to %d bytes",
				   PATH_MAX - 1);
	for (const char *token = output->path; (token = strchr(token, '%')); token += 2) {
		if (!token[1] || !strchr("pdt", token[1]))
			return syntax_fail(
				syntax,
				((struct piece){ path.start + (token - output->path),
						 token[1] ? 2 : 1 }),
				"unknown token in the file name; use %%p (pid), %%d (date) or %%t (time)");
	}
	return 0;
}

static int parse_fields(const struct option_parser *parser, struct piece value, size_t most,
			struct output_setting *output)
{
	struct piece fields[4];
	const size_t count = piece_split(piece_unwrap(value), fields, ARRAY_SIZE(fields));
	const int result = parse_path(&parser->syntax, fields[0], output);
	int64_t generations;

	if (result)
		return result;
	if (count > most)
		return parser_fail(parser, fields[most], "too many fields; write %s",
				   most == 2 ? "{FILE,SIZE}, as exception.output has no generations"
					     : "{FILE,SIZE,GENERATIONS}");
	if (count > 1 && (!parse_option_size(fields[1], false, &output->size) || !output->size))
		return parser_fail(parser, fields[1],
				   "expected a size as a whole number and k or m, as in 100m");
	if (count < 3)
		return 0;
	if (!piece_number(fields[2], 2, MAX_GENERATIONS, &generations))
		return parser_fail(parser, fields[2], "expected from 2 to %d generations",
				   MAX_GENERATIONS);
	if (!strchr(output->path, '#'))
		return parser_fail(
			parser, fields[0],
			"with generations the name needs a # to number them, as in trace#.tn");
	output->generations = generations;
	return 0;
}

int parse_output(const struct option_parser *parser, struct piece value)
{
	return parse_fields(parser, value, 3, &parser->settings->output);
}

int parse_exception_output(const struct option_parser *parser, struct piece value)
{
	return parse_fields(parser, value, 2, &parser->settings->exception_output);
}

int settings_set_output(struct settings *settings, const char *path, struct error *error)
{
	char *option = string_format("output=%s", path);

	settings_remember(settings, piece_of(option));
	free(option);
	return parse_path(&(struct syntax){ path, error }, piece_of(path), &settings->output);
}

char *output_expand_path(const char *path, uint32_t pid, uint64_t wall_time)
{
	const time_t seconds = (time_t)(wall_time / SECOND);
	struct buffer expanded = { 0 };
	struct tm now;

	gmtime_r(&seconds, &now);
	for (; *path; path++) {
		if (*path != '%')
			buffer_add_char(&expanded, *path);
		else if (*++path == 'p')
			buffer_add_decimal(&expanded, pid, 0);
		else if (*path == 'd')
			buffer_printf(&expanded, "%04d%02d%02d", now.tm_year + 1900, now.tm_mon + 1,
				      now.tm_mday);
		else
			buffer_printf(&expanded, "%02d%02d%02d", now.tm_hour, now.tm_min,
				      now.tm_sec);
	}
	return buffer_string(&expanded);
}
