#include "options/triggers.h"

#include <stdio.h>

#include "util/number.h"
#include "util/text.h"

#define MAX_TRIGGER_COUNT 9999999

/* The fields of method{...}. No other trigger has more. */
enum {
	METHOD_FUNCTIONS,
	METHOD_ENTRY_ACTION,
	METHOD_EXIT_ACTION,
	METHOD_DELAY,
	METHOD_MATCH,
	METHOD_EXCESS, /* kept only to be underlined */
	MAX_FIELDS
};

static int parse_action(const struct option_parser *parser, struct piece word,
			enum trigger_action *action)
{
	static const char *const names[] = {
		[ACTION_RESUME] = "resume",   [ACTION_RESUME_THIS] = "resumethis",
		[ACTION_SUSPEND] = "suspend", [ACTION_SUSPEND_THIS] = "suspendthis",
		[ACTION_ABORT] = "abort",     [ACTION_SEGV] = "segv",
		[ACTION_SNAP] = "snap",       [ACTION_STACK] = "jstacktrace",
	};
	static const char *const dumps[] = { "javadump", "coredump", "sysdump", "heapdump",
					     "ceedump" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!piece_is(word, names[i]) &&
		    !(i == ACTION_STACK && piece_is(word, "stacktrace")))
			continue;
		*action = i;
		if (i == ACTION_STACK)
			return parser_need_operator(parser, word,
						    "have its debug information read");
		if (i != ACTION_ABORT && i != ACTION_SEGV)
			return 0;
		if (parser->request->origin == FROM_APPLICATION)
			return parser_forbid(
				parser, word,
				"a traced program may not ask for %s; use `tracenote set`",
				names[i]);
		if (!parser->request->allow_unsafe)
			return parser_forbid(
				parser, word,
				"%s kills the traced process; attach with --unsafe to allow it",
				names[i]);
		return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(dumps); i++) {
		if (piece_is(word, dumps[i]))
			return parser_fail(parser, word, "%s is one of the JVM's dumps; use snap",
					   dumps[i]);
	}
	if (piece_is(word, "sleep"))
		return parser_fail(parser, word,
				   "sleep would stop the traced process; use snap or suspend");
	return parser_fail(
		parser, word,
		"%s; use snap, stacktrace, suspend, resume, suspendthis, resumethis, abort or segv",
		word.length ? "unknown action" : "the trigger has no action");
}

/* `fields` are the action, the delay and the match. */
static int parse_firing(const struct option_parser *parser, const struct piece *fields,
			size_t count, struct trigger *trigger)
{
	const int result = parse_action(parser, fields[0], &trigger->action);

	trigger->match = -1;
	if (result)
		return result;
	if (fields[1].length && (strchr("+-", *fields[1].start) ||
				 !piece_number(fields[1], 0, MAX_TRIGGER_COUNT, &trigger->delay)))
		return parser_fail(
			parser, fields[1],
			"the delay is how many hits to skip; give 0 to 9999999, with no sign");
	if (count > 2 &&
	    !piece_number(fields[2], -MAX_TRIGGER_COUNT, MAX_TRIGGER_COUNT, &trigger->match))
		return parser_fail(
			parser, fields[2],
			"the match is how many times to fire; give up to 9999999, or leave it out for no limit");
	if (count > 3)
		return parser_fail(
			parser, fields[3],
			"too many fields; a trigger ends with its action, delay and match");
	return 0;
}

static int parse_group(const struct option_parser *parser, struct piece name,
		       struct selector *selector)
{
	char *text = string_format("all{%.*s}", (int)name.length, name.start);
	const int result = selector_parse(&(struct syntax){ text, parser->syntax.error },
					  piece_of(text), selector);

	free(text);
	return result ? parser_fail(parser, name,
				    "expected a group or a type, as in group{exception,snap}")
		      : 0;
}

static int parse_threshold(const struct option_parser *parser, struct piece field,
			   struct trigger *trigger)
{
	char text[32];

	if (!piece_copy(field, text, sizeof(text)) ||
	    !number_parse_duration(text, &trigger->slower_than) || !trigger->slower_than)
		return parser_fail(
			parser, field,
			"expected a duration with its unit, as in slow{shop.checkout,5ms,snap}");
	return 0;
}

static int add_trigger(const struct option_parser *parser, struct piece clause,
		       const struct selector *selector, struct trigger *trigger)
{
	struct settings *settings = parser->settings;
	size_t slot = MAX_TRIGGERS;

	snprintf(trigger->text, sizeof(trigger->text), "%.*s", (int)clause.length, clause.start);
	/* The same trigger again keeps its slot, and starts its count afresh. */
	for (size_t i = MAX_TRIGGERS; i-- > 0;) {
		if (!settings->triggers[i].serial)
			slot = i;
	}
	for (size_t i = 0; i < MAX_TRIGGERS; i++) {
		if (settings->triggers[i].serial &&
		    settings->triggers[i].function_ends == trigger->function_ends &&
		    strcasecmp(settings->triggers[i].text, trigger->text) == 0)
			slot = i;
	}
	if (slot == MAX_TRIGGERS)
		return parser_fail(parser, clause,
				   "there are already %d triggers; remove some with ! or `none`",
				   MAX_TRIGGERS);
	trigger->serial = settings->serial + 1;
	settings->triggers[slot] = *trigger;
	return parser_add_rule(parser, clause, selector,
			       UINT64_C(1) << (PLAN_TRIGGER_SHIFT + slot));
}

static int add_method_trigger(const struct option_parser *parser, struct piece clause,
			      const struct piece *fields, size_t count, enum function_end end)
{
	const struct piece firing[] = {
		fields[end == END_ENTRY ? METHOD_ENTRY_ACTION : METHOD_EXIT_ACTION],
		fields[METHOD_DELAY], fields[METHOD_MATCH], fields[METHOD_EXCESS]
	};
	const size_t firing_count = 1 + (count > METHOD_DELAY ? count - METHOD_DELAY : 0);
	struct trigger trigger = { .function_ends = end };
	struct selector selector;
	int result =
		selector_parse_method(&parser->syntax, fields[METHOD_FUNCTIONS], end, &selector);

	if (!result)
		result = parse_firing(parser, firing, firing_count, &trigger);
	return result ? result : add_trigger(parser, clause, &selector, &trigger);
}

static int parse_method(const struct option_parser *parser, struct piece clause, struct piece body,
			bool removes)
{
	struct piece fields[MAX_FIELDS];
	const size_t count = piece_split(piece_unwrap(body), fields, ARRAY_SIZE(fields));
	struct selector selector;
	int result = parser_need_operator(parser, clause, "trigger on functions");

	if (!result && removes) {
		result = selector_parse_method(&parser->syntax, fields[METHOD_FUNCTIONS], END_BOTH,
					       &selector);
		selector.removes = true;
		return result ? result : parser_add_rule(parser, clause, &selector, PLAN_TRIGGERS);
	}
	if (!result && !fields[METHOD_ENTRY_ACTION].length && !fields[METHOD_EXIT_ACTION].length)
		return parser_fail(
			parser, clause,
			"the trigger has no action; write method{FUNCTION,ENTRY_ACTION,EXIT_ACTION} with at least one");
	if (!result && fields[METHOD_ENTRY_ACTION].length)
		result = add_method_trigger(parser, clause, fields, count, END_ENTRY);
	if (!result && fields[METHOD_EXIT_ACTION].length)
		result = add_method_trigger(parser, clause, fields, count, END_EXIT);
	return result;
}

static int parse_trigger(const struct option_parser *parser, struct piece clause)
{
	struct piece body = clause, fields[MAX_FIELDS];
	const bool removes = piece_skip(&body, "!");
	const bool is_group = piece_skip(&body, "group"),
		   is_slow = !is_group && piece_skip(&body, "slow");
	struct trigger trigger = { 0 };
	struct selector selector;
	size_t count;
	int result;

	if (!is_group && !is_slow && piece_skip(&body, "method") &&
	    piece_unwrap(body).start != body.start)
		return parse_method(parser, clause, body, removes);
	if ((!is_group && !is_slow && !piece_skip(&body, "tpnid")) || !piece_take_brackets(&body))
		return parser_fail(
			parser, clause,
			"expected tpnid{TRACEPOINT,ACTION}, group{GROUP,ACTION}, method{FUNCTION,ACTION} or slow{SPAN,DURATION,ACTION}");
	count = piece_split(body, fields, ARRAY_SIZE(fields));
	result = is_group ? parse_group(parser, fields[0], &selector)
			  : selector_parse(&parser->syntax, fields[0], &selector);
	if (result)
		return result;
	if (selector.ids_reversed)
		return parser_fail(parser, fields[0],
				   "the range is reversed; put the lower id first");
	selector.spans_only = is_slow;
	selector.removes = removes;
	if (removes)
		return parser_add_rule(parser, clause, &selector, PLAN_TRIGGERS);
	if (is_slow)
		result = parse_threshold(parser, fields[1], &trigger);
	if (!result)
		result = parse_firing(parser, fields + 1 + is_slow, count - 1 - is_slow, &trigger);
	return result ? result : add_trigger(parser, clause, &selector, &trigger);
}

int triggers_parse(const struct option_parser *parser, struct piece value)
{
	int result = 0;

	value = piece_unwrap(value);
	for (struct piece clause; !result && piece_next(&value, ',', &clause);)
		result = parse_trigger(parser, clause);
	return result;
}
