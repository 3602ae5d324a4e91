#include "query/parse/probe.h"

#include <ctype.h>
#include <strings.h>

#include "query/parse/parser.h"

/* What bpftrace has and we do not. These only choose the error for a word that is unknown. */
static const char foreign_probes[] =
	" hardware h watchpoint w asyncwatchpoint aw iter it bench test ";
static const char foreign_keywords[] = " fn import ";

/*
 * Appends one part, without its quotes and with its parameters filled in. Returns its end. A $1
 * that belongs to a function's name follows a backslash, or is in quotes and has no such parameter.
 */
static const char *read_part(const struct script *script, const char *next, struct buffer *part)
{
	bool is_quoted = false;

	while (*next && *next != '\n' && (is_quoted || !strchr(":,{ \t\r", *next))) {
		if (*next == '\\' && next[1] && strchr("$\"", next[1])) {
			buffer_add_char(part, next[1]);
			next += 2;
		} else if (*next == '$' && isdigit((unsigned char)next[1])) {
			char *end;
			const uint64_t index = strtoull(next + 1, &end, 10) - 1;

			if (index < script->parameter_count)
				buffer_add_string(part, script->parameters[index]);
			else if (is_quoted)
				buffer_add(part, next, end - next);
			next = end;
		} else if (*next++ == '"') {
			is_quoted = !is_quoted;
		} else {
			buffer_add_char(part, next[-1]);
		}
	}
	return next;
}

/* Returns the length of the probe at `start`. An error is shown at `offset`. */
static uint32_t split(struct script *script, const char *start, uint32_t offset,
		      struct probe_parts *parts)
{
	parts->count = 0;
	for (const char *next = start;; next++) {
		struct buffer part = { 0 };

		next = read_part(script, next, &part);
		parts->items[parts->count++] = source_keep(&script->source, buffer_string(&part));
		if (*next != ':')
			return next - start;
		if (parts->count == PROBE_MAX_PARTS)
			source_fail(
				&script->source,
				(struct location){ offset, strnlen(script->source.text + offset,
								   next - start) },
				"this probe has too many parts; put a name that has a colon in double quotes");
	}
}

/* As "a, b and c". */
static const char *list_types(struct script *script)
{
	struct buffer names = { 0 };

	for (const struct probe_type *const *type = script->probe_types; *type; type++)
		buffer_printf(&names, "%s%s",
			      !names.length ? ""
			      : type[1]     ? ", "
					    : " and ",
			      (*type)->name);
	return source_keep(&script->source, buffer_string(&names));
}

static const struct probe_type *find_type(struct script *script, const char *word,
					  struct location at)
{
	struct source *source = &script->source;

	for (const struct probe_type *const *type = script->probe_types; *type; type++) {
		if (strcasecmp(word, (*type)->name) == 0 ||
		    words_contain((*type)->aliases ?: " ", word))
			return *type;
	}
	at.length = strcspn(source->text + at.offset, ":,{ \t\n");
	if (words_contain(foreign_keywords, word))
		source_fail(source, at,
			    "bpftrace's `%s` is not supported; write the script without it", word);
	if (words_contain(foreign_probes, word))
		source_fail(source, at,
			    "bpftrace's `%s` probes are not supported; the probes are %s", word,
			    list_types(script));
	if (*word)
		source_fail(source, at, "unknown probe type `%.60s`; the probes are %s", word,
			    list_types(script));
	source_fail(source, at, "expected a probe; the probes are %s", list_types(script));
}

uint32_t parse_probe(struct script *script, uint32_t offset)
{
	struct probe_parts parts = { 0 };
	const char *text = script->source.text + offset;
	struct probe probe = { .at = { offset, split(script, text, offset, &parts) },
			       .block = script->blocks.count };
	const char *const first = parts.items[0];

	/* A parameter can be a whole probe. */
	if (*text == '$' && parts.count == 1 && first[split(script, first, offset, &parts)])
		source_fail(&script->source, probe.at,
			    "a parameter can stand for one probe; give each its own, as in $1, $2");
	probe.type = find_type(script, parts.items[0], probe.at);
	probe.type->parse(&script->source, &parts, &probe);
	vector_push(&script->probes, probe);
	return location_end(probe.at);
}
