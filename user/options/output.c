#include "options/output.h"

#include <time.h>

#include "os/clock.h"

/* One for each of 0-9 and A-Z. */
#define MAX_GENERATIONS 36

int output_parse_path(const struct syntax *syntax, struct piece path, struct output_setting *output)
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

int output_parse(const struct syntax *syntax, struct piece value, bool has_generations,
		 struct output_setting *output)
{
	const size_t most = has_generations ? 3 : 2;
	struct piece fields[4];
	const size_t count = piece_split(piece_unwrap(value), fields, ARRAY_SIZE(fields));
	const int result = output_parse_path(syntax, fields[0], output);
	int64_t generations;

	if (result)
		return result;
	if (count > most)
		return syntax_fail(syntax, fields[most], "too many fields; write %s",
				   has_generations
					   ? "{FILE,SIZE,GENERATIONS}"
					   : "{FILE,SIZE}, as exception.output has no generations");
	if (count > 1 && (!piece_size(fields[1], false, &output->size) || !output->size))
		return syntax_fail(syntax, fields[1],
				   "expected a size as a whole number and k or m, as in 100m");
	if (count < 3)
		return 0;
	if (!piece_number(fields[2], 2, MAX_GENERATIONS, &generations))
		return syntax_fail(syntax, fields[2], "expected from 2 to %d generations",
				   MAX_GENERATIONS);
	if (!strchr(output->path, '#'))
		return syntax_fail(
			syntax, fields[0],
			"with generations the name needs a # to number them, as in trace#.tn");
	output->generations = generations;
	return 0;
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
