/* Probes, such as usdt:./shop:shop:order and interval:s:1. */
#include <ctype.h>
#include <strings.h>

#include "os/clock.h"
#include "query/parse/parser.h"
#include "util/number.h"

#define MAX_PARTS 4
#define MIN_PERIOD (10 * MICROSECOND)

static const struct {
	const char *name;
	const char *alias;
} kinds[] = {
	[PROBE_USDT] = { "usdt", "U" },       [PROBE_SPAN] = { "span", "span" },
	[PROBE_UPROBE] = { "uprobe", "u" },   [PROBE_URETPROBE] = { "uretprobe", "ur" },
	[PROBE_PROFILE] = { "profile", "p" }, [PROBE_INTERVAL] = { "interval", "i" },
	[PROBE_BEGIN] = { "BEGIN", "begin" }, [PROBE_END] = { "END", "end" },
};

static const char foreign_probes[] =
	" kprobe k kretprobe kr tracepoint t rawtracepoint rt kfunc f kretfunc fr fentry fexit software s hardware h watchpoint w asyncwatchpoint aw iter it self bench test ";
static const char foreign_keywords[] = " config macro fn import let typedef ";

struct parts {
	const char *items[MAX_PARTS];
	size_t count;
};

/* Appends one part, without its quotes and with its parameters filled in. Returns its end. */
static const char *read_part(const struct script *script, const char *next, struct buffer *part)
{
	bool is_quoted = false;

	while (*next && *next != '\n' && (is_quoted || !strchr(":,{ \t\r", *next))) {
		if (*next == '$' && isdigit((unsigned char)next[1])) {
			char *end;
			const uint64_t index = strtoull(next + 1, &end, 10) - 1;

			if (index < script->parameter_count)
				buffer_add_string(part, script->parameters[index]);
			next = end;
		} else if (*next++ == '"') {
			is_quoted = !is_quoted;
		} else {
			buffer_add_char(part, next[-1]);
		}
	}
	return next;
}

static struct location split(struct parser *parser, uint32_t offset, struct parts *parts)
{
	const char *start = parser->source->text + offset, *next = start;

	for (;; next++) {
		struct buffer part = { 0 };

		next = read_part(parser->script, next, &part);
		parts->items[parts->count++] = source_keep(parser->source, buffer_string(&part));
		if (*next != ':')
			return (struct location){ offset, next - start };
		if (parts->count == MAX_PARTS)
			source_fail(
				parser->source, (struct location){ offset, next - start },
				"this probe has too many parts; put a name that has a colon in double quotes");
	}
}

static enum probe_kind find_kind(struct parser *parser, const char *word, struct location at)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (strcasecmp(word, kinds[i].name) == 0 || strcmp(word, kinds[i].alias) == 0)
			return i;
	}
	at.length = strcspn(parser->source->text + at.offset, ":,{ \t\n");
	if (words_contain(foreign_keywords, word))
		source_fail(parser->source, at,
			    "bpftrace's `%s` is not supported; write the script without it", word);
	source_fail(
		parser->source, at,
		"%s%.60s%s; the probes are usdt, span, uprobe, uretprobe, interval, profile, BEGIN and END",
		words_contain(foreign_probes, word) ? "bpftrace's `"
		: *word                             ? "unknown probe type `"
						    : "expected a probe",
		word,
		words_contain(foreign_probes, word) ? "` probes are not supported"
		: *word                             ? "`"
						    : "");
}

static const char *unless_empty(const char *text)
{
	return *text ? text : NULL;
}

static void read_usdt(struct parser *parser, const struct parts *parts, struct probe *probe)
{
	probe->name = parts->items[parts->count - 1];
	if (parts->count == 1 || !*probe->name)
		source_fail(
			parser->source, probe->at,
			"this probe has no name; write %s:PROVIDER:NAME or %s:PATH:PROVIDER:NAME",
			kinds[probe->kind].name, kinds[probe->kind].name);
	if (parts->count == 4 || (parts->count == 3 && strchr(parts->items[1], '/')))
		probe->path = unless_empty(parts->items[1]);
	if (parts->count == 4 || (parts->count == 3 && !probe->path))
		probe->provider = unless_empty(parts->items[parts->count - 2]);
}

static void read_uprobe(struct parser *parser, const struct parts *parts, struct probe *probe)
{
	const char *name = parts->items[parts->count - 1], *plus = strrchr(name, '+');
	int64_t number = 0;

	if (parts->count == 1 || parts->count > 3 || !*name)
		source_fail(
			parser->source, probe->at,
			"write this probe as %s:PATH:FUNCTION, with a C++ name in double quotes",
			kinds[probe->kind].name);
	probe->path = parts->count == 3 ? unless_empty(parts->items[1]) : NULL;
	if (plus && number_parse(plus + 1, 0, INT64_MAX, &number))
		probe->name = source_keep(parser->source, string_slice(name, plus - name));
	else if (!number_parse(name, 0, INT64_MAX, &number))
		probe->name = name;
	probe->offset = number;
}

static void read_timer(struct parser *parser, const struct parts *parts, struct probe *probe)
{
	const char *kind = kinds[probe->kind].name,
		   *unit = parts->count == 3 ? parts->items[1] : "";
	const uint64_t scale = strcmp(unit, "s") == 0    ? SECOND
			       : strcmp(unit, "ms") == 0 ? MILLISECOND
			       : strcmp(unit, "us") == 0 ? MICROSECOND
							 : 0;
	int64_t count;

	if ((scale || strcmp(unit, "hz") == 0) &&
	    number_parse(parts->items[2], 1, INT32_MAX, &count))
		probe->period = scale ? count * scale : SECOND / count;
	else if (parts->count != 2 || !number_parse_duration(parts->items[1], &probe->period))
		source_fail(
			parser->source, probe->at,
			"write this probe as %s:UNIT:COUNT, with s, ms, us or hz and a count above 0",
			kind);
	if (probe->period < MIN_PERIOD)
		source_fail(parser->source, probe->at,
			    "this is more often than every 10 microseconds; use a longer period");
	probe->name =
		source_keep(parser->source, string_format("%s:%s%s%s", kind, unit, *unit ? ":" : "",
							  parts->items[parts->count - 1]));
}

uint32_t parse_probe(struct parser *parser, uint32_t offset)
{
	struct parts parts = { 0 };
	struct probe probe = { .at = split(parser, offset, &parts),
			       .block = parser->script->blocks.count };

	probe.kind = find_kind(parser, parts.items[0], probe.at);
	if (probe_is_on_tracepoints(probe.kind))
		read_usdt(parser, &parts, &probe);
	else if (probe.kind == PROBE_UPROBE || probe.kind == PROBE_URETPROBE)
		read_uprobe(parser, &parts, &probe);
	else if (probe.kind == PROBE_PROFILE || probe.kind == PROBE_INTERVAL)
		read_timer(parser, &parts, &probe);
	else if (parts.count == 1)
		probe.name = kinds[probe.kind].name;
	else
		source_fail(parser->source, probe.at, "%s has no parts; remove the colon",
			    kinds[probe.kind].name);
	vector_push(&parser->script->probes, probe);
	return probe.at.offset + probe.at.length;
}
