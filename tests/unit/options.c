/*
 * Conformance with OpenJ9's -Xtrace, with the departures that docs/reference/options.md lists. The
 * numbered cases that need hits to show are also in tests/live/test_conformance.py.
 */
#include "options/options.h"
#include "options/output.h"
#include "unit.h"
#include "util/number.h"

static const struct sample_site fixture[] = {
	{ "net", "call__entry", "", TYPE_ENTRY, 1, NULL, "call" },
	{ "net", "call__exit", "", TYPE_EXIT, 1, NULL, "call" },
	{ "net", "read", "", TYPE_EVENT, 3, "io" },
	{ "net", "timeout", "", TYPE_EXCEPTION, 0 },
	{ "net", "tunnel__fail", "", TYPE_EXCEPTION_EXIT, 2, NULL, "tunnel" },
	{ "net", "write", "", TYPE_EVENT, 6, "io" },
	{ "db", "query__entry", "", TYPE_ENTRY, 3, NULL, "query" },
	{ "db", "query__exit", "", TYPE_EXIT, 3, NULL, "query" },
	{ "db", "sync", "", TYPE_EVENT, 5, "io" },
	{ "libc", "setjmp", "", TYPE_EVENT, 3 },
};

/*
 * A result lists what is set: for each destination, such as P for print, a digit or a letter for
 * each tracepoint above (0-5 net, a-c db, L libc), and then the other settings. An error is ! and
 * what is underlined, then | and words from its text.
 */
static const struct option_case {
	const char *name;
	const char *options;
	const char *result;
	enum option_origin origin;
} cases[] = {
	{ "1", "print=all", "P012345abc" },
	{ "2", "PRINT=Net", "P012345" },
	{ "3", "print=net.1-3", "P123" },
	{ "4", "print=net.3-1", "P123" },
	{ "5", "print={net.0,db}", "P0abc" },
	{ "6", "print=tpnid{net.5,db.0-1}", "P5ab" },
	{ "7", "print=net{exit}", "P14" },
	{ "8", "print=net{exception}", "P34" },
	{ "9", "print=all{io}", "P25c" },
	{ "10", "print=net{entry;io}", "P025" },
	{ "11", "count=all{L2}", "C0134" },
	{ "12", "maximal={net{level0},db{l3}}", "X3ab" },
	{ "13", "print=net,print=!net.1-4", "P05" },
	{ "14", "print=!net.1,print=net", "P012345" },
	{ "15", "print=all,print={!net,db.0}", "Pbc" },
	{ "16", "print={net,!net.1}", "P02345" },
	{ "17", "print=net,print=!net{l2}", "P0134" },
	{ "18", "print=db,count=db,print=!db", "Cabc" },
	{ "19", "minimal=db,count=db,none=db.1", "Nac Cac" },
	{ "20", "print=all,trigger=tpnid{db.0,snap},none", "" },
	{ "21", "iprint=net,print=db", "P012345abc" },
	{ "22", "print=later.1", "warning" },
	{ "23", "print=all{zip}", "" },
	{ "24", "print=net{zip}", "!net{zip}|no group zip" },
	{ "25a", "print=net.6", "!net.6|out of range" },
	{ "25b", "print=net.4-6", "!net.4-6|out of range" },
	{ "26", "count=db,print=net.9,maximal=db", "!net.9|out of range" },
	{ "27a", "print", "!print|needs an argument" },
	{ "27b", "print=", "!print=|needs an argument" },
	{ "28", "print=net{}", "!|empty braces" },
	{ "29", "print=net{level}", "!level|needs a number" },
	{ "30", "print=net.1-", "!1-|range" },
	{ "31a", "print=tpnid(net.5,db.0-1),print=tpnid (net.1)", "P15ab" },
	{ "31b", "trigger=tpnid(net.2,snap,2,2)", "T2 fires=6/2/2" },
	{ "31c", "print=tpnid(net.1", "!tpnid(net.1|in brackets" },
	{ "32", "count=db,print={net", "!{|unbalanced" },
	{ "33", "count=db,,print=db", "!|empty option" },
	{ "34", "count=db,", "Cabc" },
	{ "35", "print=net.1,net.2", "!net.2|unknown option" },
	{ "36a", "buffers={64k,nodynamic}", "buffers=65536" },
	{ "36b", "buffers={64k,nodynamic}", "!64k|run time", FROM_SET_COMMAND },
	{ "36c", "buffers=nodynamic", "", FROM_SET_COMMAND },
	{ "37a", "buffers=999", "!999|at least 1000" },
	{ "37b", "buffers=1g", "!1g|size" },
	{ "37c", "buffers=8knodynamic", "!8knodynamic|size" },
	{ "38", "output={t#.trc,2m,3}", "output=t#.trc/2097152/3" },
	{ "39", "output={t.trc,2m,3}", "!t.trc|needs a #" },
	{ "40a", "output={t#,2m,1}", "!1|generations" },
	{ "40b", "output={t#,2m,37}", "!37|generations" },
	{ "41", "output={t,100}", "!100|k or m" },
	{ "42a", "output=t.%p", "output=t.77/0/0" },
	{ "42b", "output=t.%p", "!output=t.%p|run time", FROM_SET_COMMAND },
	{ "43", "output=t.%x", "!%x|token" },
	{ "44", "exception.output={e#,1m,2}", "!2|too many fields" },
	{ "45", "resumecount=2", "count=-2" },
	{ "46", "suspendcount=2", "count=1" },
	{ "47", "suspendcount=0", "count=-1" },
	{ "48", "resumecount=1,suspendcount=3", "!3|already set" },
	{ "49a", "sleeptime=2s", "!sleeptime=2s|would stop" },
	{ "49b", "sleeptime=250", "!sleeptime=250|would stop" },
	{ "49c", "sleeptime=1m", "!sleeptime=1m|would stop" },
	{ "50a", "stackdepth=0", "!0|from 1" },
	{ "50b", "maxstringlength=129", "strings=129" },
	{ "50c", "maxstringlength=4097", "!4097|to 4096" },
	{ "51", "trigger=tpnid{net.2,snap,2,2}", "T2 fires=6/2/2" },
	{ "52", "trigger=tpnid{net.2,snap,,1}", "T2 fires=6/0/1" },
	{ "53", "trigger=tpnid{net.2,snap,0,0}", "T2 fires=6/0/0" },
	{ "54", "trigger=tpnid{net.3-1,snap}", "!net.3-1|reversed" },
	{ "55a", "trigger=tpnid{net.2}", "!|no action" },
	{ "55b", "trigger=tpnid{net.2,boom}", "!boom|unknown action" },
	{ "55c", "trigger=tpnid{net.2,snap,-1}", "!-1|no sign" },
	{ "56", "print=all,suspend,trigger={tpnid{db.0,resume},tpnid{db.1,suspend}}",
	  "P012345abc Tab fires=0/0/-1 fires=2/0/-1 suspend" },
	{ "57", "count=net,resumecount=1,trigger={group{entry,resumethis},group{exit,suspendthis}}",
	  "C012345 T014ab fires=1/0/-1 fires=3/0/-1 count=-1" },
	{ "58", "trigger=method{A.b}", "!method{A.b}|action" },

	{ "by name", "print=net.READ", "P2" },
	{ "by glob", "print=*.*it", "P1b" },
	{ "by span", "print={net.call,db:query}", "P01ab" },
	{ "a glob with a type", "print=net.t*{exit}", "P4" },
	{ "a misspelt name", "print=net.raed", "!net.raed|did you mean read?" },
	{ "a misspelt option", "pritn=net", "!pritn|did you mean print?" },
	{ "runtimes by name", "print={all{l0},libc}", "P3L" },
	{ "none takes runtimes too", "print=libc,none=all", "" },
	{ "all does not hide a removal from a runtime", "print=libc,print=!all,print=all",
	  "P012345abc" },
	{ "a negated list in braces", "print=all,print=!{net,db.0}", "Pbc" },
	{ "round brackets", "print=net(l1)", "P013" },
	{ "a group that starts with l", "print=net{leak}", "!net{leak}|no group" },
	{ "spaces", " iprint = { net.0 , db{ io } } , ", "P0c indent" },
	{ "OpenJ9's prefix", "trace:external=db,exception=net.3", "E3 Labc" },
	{ "resume", "suspend,resume", "resume" },
	{ "slow", "trigger=slow{db.query,1.5ms,snap,1,2}", "Tab fires=6/1/2/1500000" },
	{ "slow needs a span", "trigger=slow{db.sync,1ms,snap}", "!db.sync|no span" },
	{ "slow needs a unit", "trigger=slow{db.query,5,snap}", "!5|unit" },
	{ "a removed trigger frees its slot",
	  "trigger={tpnid{db.0,snap},tpnid{net.2,resume}},trigger=!tpnid{db.0}",
	  "T2 fires=0/0/-1" },
	{ "removing every slow trigger leaves those of events",
	  "trigger={tpnid{net.2,snap},slow{db.query,1ms,snap}},trigger=!slow{*}",
	  "T2 fires=6/0/-1 fires=6/0/-1/1000000" },
	{ "a size is whole", "output={t,1.5m}", "!1.5m|whole number" },
	{ "a new trigger does not revive an old",
	  "trigger=group{io,snap},none=net,trigger=tpnid{db.0,resume}",
	  "Tac fires=6/0/-1 fires=0/0/-1" },
	{ "stacks", "print=db,trigger={tpnid{db.0,jstacktrace},tpnid{db.2,StackTrace}}",
	  "Pabc Tac fires=7/0/-1 fires=7/0/-1" },
	{ "a stack needs a record", "count=db,trigger=tpnid{db.0,stacktrace}",
	  "Cabc Ta fires=7/0/-1 warning" },
	{ "a method has two ends", "trigger=method{pay,resume,suspend,1,2}",
	  "fires=0/1/2 fires=2/1/2 warning" },
	{ "a method's exit alone", "trigger=method{pay,,snap}", "fires=6/0/-1 warning" },
	{ "a method's last field", "trigger=method{pay,snap,,1,2,3}", "!3|too many" },
	{ "a method trigger takes no !", "trigger=method{!pay,snap}", "!!pay|expected functions" },
	{ "arguments need a function", "methods=()", "!()|expected functions" },
	{ "no folders", "methods=/bin/shop/pay", "!/bin/shop/pay|without its folder" },
	{ "callers", "callers=maybe", "!maybe|callers=off" },
	{ "a program traces no function", "methods=malloc", "!malloc|may not", FROM_APPLICATION },
	{ "nor asks for a stack", "trigger=tpnid{db.0,stacktrace}", "!stacktrace|may not",
	  FROM_APPLICATION },
	{ "nor for callers", "callers=on", "!on|may not", FROM_APPLICATION },
	{ "nor triggers on a function", "trigger=method{free,snap}", "!method{free,snap}|may not",
	  FROM_APPLICATION },
	{ "waits", "waits,samples", "waits=1000000 samples=49" },
	{ "waits with values", "waits=50us,samples=1000", "waits=50000 samples=1000" },
	{ "waits off again", "waits,samples,waits=off,samples=OFF", "" },
	{ "a threshold needs a unit", "waits=5", "!5|1us to 1d" },
	{ "too high a rate", "samples=1001", "!1001|1000" },
	{ "a program may turn waits off", "waits=off,samples=off", "", FROM_APPLICATION },
	{ "but not on", "waits", "!|may not", FROM_APPLICATION },
	{ "abort", "trigger=tpnid{db.0,abort}", "!abort|--unsafe" },
	{ "sleep", "trigger=tpnid{db.0,sleep}", "!sleep|would stop" },
	{ "dumps", "trigger=tpnid{db.0,javadump}", "!javadump|JVM" },
	{ "a program names no file", "properties=/etc/passwd", "!properties=/etc/passwd|may not",
	  FROM_APPLICATION },
	{ "a program lifts no cap", "buffers=100m", "!100m|may not", FROM_APPLICATION },
	{ "a program asks for nothing unsafe", "trigger=tpnid{db.0,segv}", "!segv|may not",
	  FROM_APPLICATION },
};

static struct catalog *catalog;

static void describe_plans(const struct settings *settings, struct buffer *out)
{
	static const struct {
		char letter;
		uint64_t bits;
	} destinations[] = { { 'N', TO_MINIMAL },   { 'X', TO_MAXIMAL },   { 'C', TO_COUNT },
			     { 'P', TO_PRINT },     { 'E', TO_EXCEPTION }, { 'L', TO_EXTERNAL },
			     { 'T', PLAN_TRIGGERS } };

	for (size_t d = 0; d < ARRAY_SIZE(destinations); d++) {
		const size_t start = out->length;

		buffer_printf(out, " %c", destinations[d].letter);
		for (size_t i = 0; i < ARRAY_SIZE(fixture); i++) {
			if (settings_plan(settings, catalog->tracepoints.items[i]) &
			    destinations[d].bits)
				buffer_add_char(out, "012345abcL"[i]);
		}
		if (out->length == start + 2)
			out->length = start;
	}
}

static void describe(const struct settings *settings, const struct option_effects *effects,
		     struct buffer *out)
{
	char *path = output_expand_path(settings->output.path, 77, 0);

	describe_plans(settings, out);
	for (const struct trigger *trigger = settings->triggers;
	     trigger < settings->triggers + MAX_TRIGGERS; trigger++) {
		if (trigger->serial)
			buffer_printf(out, " fires=%d/%ld/%ld", trigger->action, trigger->delay,
				      trigger->match);
		if (trigger->serial && trigger->slower_than)
			buffer_printf(out, "/%lu", trigger->slower_than);
	}
	if (*path)
		buffer_printf(out, " output=%s/%lu/%u", path, settings->output.size,
			      settings->output.generations);
	if (settings->thread_buffer_size != MIB)
		buffer_printf(out, " buffers=%lu", settings->thread_buffer_size);
	if (settings->initial_count)
		buffer_printf(out, " count=%d", settings->initial_count);
	if (settings->max_string_length != 256)
		buffer_printf(out, " strings=%u", settings->max_string_length);
	if (settings->wait_threshold || settings->sample_rate)
		buffer_printf(out, " waits=%lu samples=%u", settings->wait_threshold,
			      settings->sample_rate);
	buffer_add_string(out, settings->indent ? " indent" : "");
	buffer_add_string(out, effects->suspension == SUSPEND_ALL  ? " suspend"
			       : effects->suspension == RESUME_ALL ? " resume"
								   : "");
	buffer_add_string(out, effects->warnings.length ? " warning" : "");
	free(path);
}

static void check_case(void **state)
{
	const struct option_case *test = *state;
	const struct option_request request = { test->options, test->origin, .catalog = catalog };
	const char *words = strchr(test->result, '|');
	struct settings *settings = settings_new();
	struct option_effects effects = { 0 };
	struct buffer result = { 0 };
	struct error error;

	if (settings_apply(settings, &request, &effects, &error))
		buffer_printf(&result, " !%.*s|%s", (int)error.mark_length,
			      error.source + error.mark_start,
			      words && strstr(error.text, words + 1) ? words + 1 : error.text);
	else
		describe(settings, &effects, &result);
	assert_string_equal(buffer_string(&result) + (result.length > 0), test->result);
	buffer_free(&result);
	buffer_free(&effects.warnings);
	settings_free(settings);
}

static void apply(struct settings *settings, const char *text, int expected)
{
	struct error error;

	assert_int_equal(settings_apply(settings, &(struct option_request){ text },
					&(struct option_effects){ 0 }, &error),
			 expected);
}

TEST(a_rule_waits_for_its_component)
{
	struct settings *settings = settings_new();
	struct catalog *later = catalog_new();

	apply(settings, "print=later.1,count=all", 0);
	assert_int_equal(
		settings_plan(settings,
			      add_sample_site(later, (struct sample_site){ "later", "a", "" })
				      ->tracepoint),
		TO_COUNT);
	assert_int_equal(
		settings_plan(settings,
			      add_sample_site(later, (struct sample_site){ "later", "b", "" })
				      ->tracepoint),
		TO_COUNT | TO_PRINT);
	catalog_free(later);
	settings_free(settings);
}

/* Dropping needless rules must give what applying each in turn would. */
TEST(any_history_of_changes_stays_short_and_right)
{
	static const char *const items[] = { "all",     "net",     "db",      "libc",     "net.1-3",
					     "all{l2}", "net{l2}", "all{io}", "net.call", "*" };
	struct settings *settings = settings_new();
	bool expected[ARRAY_SIZE(fixture)] = { 0 };
	uint64_t seed = 7;

	for (int round = 0; round < 20000; round++) {
		static const char *const forms[] = { "print=%s", "print=!%s", "none=%s" };
		const size_t form = random_below(&seed, ARRAY_SIZE(forms));
		const char *item = items[random_below(&seed, ARRAY_SIZE(items))];
		char *text = string_format(forms[form], item);
		struct selector selector;

		apply(settings, text, 0);
		selector_parse(&(struct syntax){ item }, piece_of(item), &selector);
		selector.removes = form > 0;
		selector.negated = form == 1;
		for (size_t i = 0; i < ARRAY_SIZE(fixture); i++) {
			if (selector_matches(&selector, catalog->tracepoints.items[i]))
				expected[i] = !selector.removes;
			assert_int_equal(settings_plan(settings, catalog->tracepoints.items[i]),
					 expected[i] ? TO_PRINT : 0);
		}
		assert_in_range(settings->rules.count, 1, ARRAY_SIZE(items) * ARRAY_SIZE(forms));
		free(text);
	}
	settings_free(settings);
}

TEST(the_number_of_triggers_is_limited)
{
	struct settings *settings = settings_new();

	for (int i = 0; i <= MAX_TRIGGERS; i++) {
		char *text = string_format("trigger=tpnid{net.2,snap,%d}", i);

		apply(settings, text, i < MAX_TRIGGERS ? 0 : -EINVAL);
		free(text);
	}
	settings_free(settings);
}

TEST(the_default_does_not_lift_the_limit_on_selections)
{
	struct settings *settings = settings_new();
	struct selector shared = { .users = 1 + SETTINGS_MAX_RULES };

	for (int i = 0; i < SETTINGS_MAX_RULES; i++)
		vector_push(&settings->rules, ((struct rule){ &shared, TO_COUNT }));
	settings_add_default(settings, true);
	apply(settings, "count=one_more", -EINVAL);
	settings_free(settings);
}

int main(void)
{
	struct CMUnitTest tests[4 + ARRAY_SIZE(cases)] = {
		cmocka_unit_test(a_rule_waits_for_its_component),
		cmocka_unit_test(any_history_of_changes_stays_short_and_right),
		cmocka_unit_test(the_number_of_triggers_is_limited),
		cmocka_unit_test(the_default_does_not_lift_the_limit_on_selections),
	};

	catalog = catalog_new();
	for (size_t i = 0; i < ARRAY_SIZE(fixture); i++)
		add_sample_site(catalog, fixture[i]);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		tests[4 + i] = (struct CMUnitTest){ cases[i].name, check_case,
						    .initial_state = (void *)&cases[i] };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
