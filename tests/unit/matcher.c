/* The matcher passes tests/span_cases.txt, which describes its own format. */
#include "spans/matcher.h"

#include <ctype.h>
#include <stdio.h>

#include "unit.h"

#define CASES "tests/span_cases.txt"
#define THREADS 16
#define FIRST_THREAD_OF_SECOND_PROCESS 10
#define STACK_TOP 0x7000
#define FRAME_SIZE 0x100

struct named_entry {
	struct open_entry open;
	char span[8];
};

struct run {
	struct catalog *catalog;
	struct trace_source source;
	uint32_t thread;
	bool has_break[THREADS];
	struct open_entry *innermost[THREADS];
	/* The spans that the line being run has ended, each followed by a space. */
	struct buffer pairs;
	struct buffer cuts;
};

static uint32_t pid_of(uint32_t thread)
{
	return thread >= FIRST_THREAD_OF_SECOND_PROCESS ? 2 : 1;
}

static void pop(struct run *run, uint32_t thread, bool is_paired)
{
	struct named_entry *entry = container_of(run->innermost[thread], struct named_entry, open);

	buffer_printf(is_paired ? &run->pairs : &run->cuts, "%s ", entry->span);
	run->innermost[thread] = entry->open.outer;
	free(entry);
}

/* With no `pid`, on every thread. */
static void cut_all(struct run *run, uint32_t pid)
{
	for (uint32_t thread = THREADS; thread-- > 0;) {
		while ((!pid || pid == pid_of(thread)) && run->innermost[thread])
			pop(run, thread, false);
	}
}

static void take_breaks(struct run *run, const struct record *record)
{
	uint32_t pid;

	if (record_breaks_process(&run->source, record, &pid))
		cut_all(run, pid);
	run->source.follows_damage = false;
}

/* Each hit has a site of its own, since only its names matter. */
static struct site site_for(struct run *run, enum tracepoint_type type, const char *names)
{
	const bool is_function = *names == 'f' || *names == 'g';
	const char *component = is_function ? "mt" : isupper(*names) ? "lib" : "app";
	const char *spans = *names == 'n'     ? ""
			    : isupper(*names) ? (char[]){ tolower(*names), 0 }
					      : names;
	char *name = string_format("p%zu", run->catalog->sites.count);
	struct site site = *add_sample_site(
		run->catalog, (struct sample_site){ component, name, "", type, .span = spans });

	free(name);
	site.has_stack_pointer = is_function;
	return site;
}

/* `operand` is an entry's span, or an exit's names. */
static void take_hit(struct run *run, enum tracepoint_type type, const char *operand, int level)
{
	const struct site site =
		site_for(run, type, type == TYPE_ENTRY ? (char[]){ *operand, 0 } : operand);
	char payload[1 + VARINT_MAX_SIZE] = { VALUE_OK };
	const char *end = varint_store(payload + 1, STACK_TOP - FRAME_SIZE * level);
	const struct record hit = {
		.site = &site,
		.flags = (run->has_break[run->thread] ? RECORD_AFTER_BREAK : 0) |
			 (level ? 0 : RECORD_MINIMAL),
		.payload = payload,
		.payload_size = end - payload,
	};
	struct open_entry **innermost = &run->innermost[run->thread];
	struct span_match match;

	run->has_break[run->thread] = false;
	take_breaks(run, &hit);
	match = span_match(*innermost, &hit);
	for (uint32_t i = 0; i < match.cut + match.closed; i++)
		pop(run, run->thread, i >= match.cut && span_is_named_by(*innermost, &hit));
	if (match.opens) {
		struct named_entry *entry = memory_zeroed(1, sizeof(*entry));

		entry->open = open_entry_of(&hit, *innermost);
		snprintf(entry->span, sizeof(entry->span), "%s", operand);
		*innermost = &entry->open;
	}
}

static void take_step(struct run *run, const char *verb, const char *operand, int level)
{
	const uint32_t number = strtoul(operand, NULL, 10);

	if (strcmp(verb, "enter") == 0)
		take_hit(run, TYPE_ENTRY, operand, level);
	else if (strcmp(verb, "exit") == 0)
		take_hit(run, TYPE_EXIT, operand, level);
	else if (strcmp(verb, "fail") == 0)
		take_hit(run, TYPE_EXCEPTION_EXIT, operand, level);
	else if (strcmp(verb, "unwind") == 0)
		take_hit(run, TYPE_EXIT, (char[]){ *operand, 0 }, level);
	else if (strcmp(verb, "event") == 0)
		take_hit(run, TYPE_EVENT, "", level);
	else if (strcmp(verb, "thread") == 0 && number < THREADS)
		run->thread = number;
	else if (strcmp(verb, "break") == 0)
		run->has_break[run->thread] = true;
	else if (strcmp(verb, "damage") == 0)
		run->source.follows_damage = true;
	else if (strcmp(verb, "gap") == 0)
		take_breaks(run, &(struct record){ .kind = RECORD_LOSS,
						   .loss = { 0, 1, number, "test" } });
	else if (strcmp(verb, "overflow") == 0)
		take_breaks(run, &(struct record){ .kind = RECORD_LOSS,
						   .loss = { 1, 0, 0, LOSS_RING_FULL } });
	else
		fail_msg("%s %s is not a step", verb, operand);
}

/* Appends the word and a space, or each span of a range such as a1..9. */
static void add_expanded(struct buffer *list, const char *word)
{
	const char *dots = strstr(word, "..");
	long number, last;

	if (!dots) {
		buffer_printf(list, "%s ", word);
		return;
	}
	last = strtol(dots + 2, NULL, 10);
	for (number = strtol(word + 1, NULL, 10); number != last; number += number < last ? 1 : -1)
		buffer_printf(list, "%c%ld ", *word, number);
	buffer_printf(list, "%c%ld ", *word, last);
}

static void run_line(struct run *run, const char *verb, char *rest, int line_number)
{
	struct buffer operands = { 0 }, at = { 0 }, pairs = { 0 }, cuts = { 0 }, *list = &operands;

	for (const char *word; (word = strtok_r(NULL, " \t\n", &rest));) {
		struct buffer *named = strcmp(word, "at") == 0      ? &at
				       : strcmp(word, "pairs") == 0 ? &pairs
				       : strcmp(word, "cuts") == 0  ? &cuts
								    : NULL;

		if (named)
			list = named;
		else
			add_expanded(list, word);
	}
	if (strcmp(verb, "unwind") == 0)
		buffer_add(&pairs, operands.data, operands.length);
	run->pairs.length = run->cuts.length = 0;
	rest = buffer_string(&operands);
	do
		take_step(run, verb, strsep(&rest, " "), (int)strtol(buffer_string(&at), NULL, 10));
	while (rest && *rest);
	if (strcmp(buffer_string(&run->pairs), buffer_string(&pairs)) != 0 ||
	    strcmp(buffer_string(&run->cuts), buffer_string(&cuts)) != 0)
		fail_msg(CASES ":%d: it pairs [ %s] and cuts [ %s]", line_number,
			 buffer_string(&run->pairs), buffer_string(&run->cuts));
	buffer_free(&operands);
	buffer_free(&at);
	buffer_free(&pairs);
	buffer_free(&cuts);
}

TEST(every_case_is_matched_as_the_table_says)
{
	FILE *file = fopen(CASES, "r");
	struct run run = { catalog_new() };
	bool is_ours = false;
	size_t lines_run = 0;
	char line[256];

	if (!file)
		fail_msg("cannot open " CASES "; run this from the top of the checkout");
	for (int number = 1; fgets(line, sizeof(line), file); number++) {
		char *rest;
		const char *verb = strtok_r(line, " \t\n", &rest);

		if (!verb || *verb == '#')
			continue;
		if (strcmp(verb, "case") == 0) {
			cut_all(&run, 0);
			run.thread = 1;
			is_ours = true;
		} else if (strcmp(verb, "only") == 0) {
			is_ours = strstr(rest, "matcher");
		} else if (is_ours) {
			run_line(&run, verb, rest, number);
			lines_run++;
		}
	}
	assert_true(lines_run > 0);
	cut_all(&run, 0);
	buffer_free(&run.pairs);
	buffer_free(&run.cuts);
	catalog_free(run.catalog);
	fclose(file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_case_is_matched_as_the_table_says),
	};

	return cmocka_run_group_tests_name("matcher", tests, NULL, NULL);
}
