#include "catalog/plain.h"
#include "unit.h"

/*
 * Describes probes of the provider "db", given in name order, that each have two 8-byte operands.
 */
static site_draft_vector describe(const char *text, const char *const *names, size_t count)
{
	static const struct operand operands[] = { { OPERAND_VALUE, .size = 8 },
						   { OPERAND_VALUE, .size = 8 } };
	struct descriptions descriptions = { 0 };
	site_draft_vector drafts = { 0 };
	struct error error;

	if (descriptions_parse(&descriptions, "test", text, &error))
		fail_msg("%s", error.text);
	for (size_t i = 0; i < count; i++)
		vector_push(&drafts,
			    (struct site_draft){ .component = string_copy("db"),
						 .name = string_copy(names[i]),
						 .site = { .operand_count = 2,
							   .operands = memory_copy(
								   operands, sizeof(operands)) } });
	plain_describe(&drafts, &descriptions);
	descriptions_free(&descriptions);
	return drafts;
}

static void free_drafts(site_draft_vector *drafts)
{
	vector_for_each(draft, drafts)
		site_draft_free(draft);
	vector_free(drafts);
}

TEST(suffixes_pair_only_with_their_partners)
{
	static const char *const names[] = { "a__done",  "a__start",  "b__begin", "b__end",
					     "c__entry", "c__return", "d__end",   "d__start" };
	static const enum tracepoint_type types[] = {
		TYPE_EXIT,  TYPE_ENTRY, TYPE_ENTRY, TYPE_EXIT,
		TYPE_ENTRY, TYPE_EXIT,  TYPE_EVENT, TYPE_EVENT
	};
	site_draft_vector drafts = describe("", names, ARRAY_SIZE(names));

	for (size_t i = 0; i < drafts.count; i++) {
		assert_int_equal(drafts.items[i].tracepoint.type, types[i]);
		assert_int_equal(drafts.items[i].tracepoint.spans.count, types[i] != TYPE_EVENT);
		assert_string_equal(drafts.items[i].site.text, "%lu %lu");
	}
	free_drafts(&drafts);
}

TEST(later_blocks_change_only_what_they_say)
{
	static const char *const names[] = { "get__done", "get__start", "put" };
	site_draft_vector drafts =
		describe("probe db:*\n level 7\n template %s\n arg key\n label key\n"
			 "probe other:put\n level 0\n"
			 "probe db.get__start\n level 1\n label-from put\n"
			 "probe db:get__done\n type event\n template %d %5b\n",
			 names, ARRAY_SIZE(names));

	for (size_t i = 0; i < drafts.count; i++) {
		const struct tracepoint *tracepoint = &drafts.items[i].tracepoint;

		assert_int_equal(tracepoint->level, i == 1 ? 1 : 7);
		assert_int_equal(tracepoint->spans.count, i == 1);
		assert_string_equal(drafts.items[i].site.text, i ? "%s" : "%ld %5lb");
		assert_string_equal(tracepoint->label ?: "none", i ? "key" : "none");
		assert_string_equal(tracepoint->label_probe ?: "none", i == 1 ? "put" : "none");
	}
	free_drafts(&drafts);
}

TEST(an_error_names_its_line_and_cause)
{
	static const char *const samples[][2] = {
		{ "\nlevel 3", "f:2: `level` is outside any probe" },
		{ "probe db", "f:1: this is not a probe's name" },
		{ "probe db:", "f:1: this is not a probe's name" },
		{ "probe db:a b", "f:1: this is not a probe's name" },
		{ "probe db:a\n# note\n\n tempalte x",
		  "f:4: unknown keyword; did you mean `template`?" },
		{ "probe db:a\n zzzzzzzz x", "f:2: unknown keyword; use probe" },
		{ "probe db:a\n hint", "f:2: `hint` needs a value" },
		{ "probe db:a\n level 10", "f:2: this is not a level" },
		{ "probe db:a\n type span", "f:2: unknown type" },
		{ "probe db:a\n template %ls", "f:2: in the template" },
		{ "probe db:a\n template %.*s\n arg x\nprobe db:b",
		  "f:1: the template takes 2 arguments, but 1" },
		{ "probe db:a\n template %d\n arg x arg12", "f:3: expected arg0 to arg11" },
		{ "probe db:a\n template %s\n arg x follow", "f:3: `follow` needs an offset" },
		{ "probe db:a\n template %s\n arg x names 0=a, b", "f:3: expected NUMBER=NAME" },
		{ "probe db:a\n template %s\n arg x names", "f:3: expected NUMBER=NAME" },
		{ "probe db:a\n template %s\n arg x demangle names 0=a", "f:1: `x` has both" },
		{ "probe db:a\n template %d\n arg x names 0=a", "f:1: `x` is shown as text" },
		{ "probe db:a\n template %d\n arg x\n label y", "f:1: the label `y`" },
		{ "probe db:a\n span s", "f:1: `span` needs" },
		{ "probe db:a\n type entry\n span s, t", "f:1: an entry opens one span" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
		struct descriptions descriptions = { 0 };
		struct error error = { "" };

		if (descriptions_parse(&descriptions, "f", samples[i][0], &error) != -EINVAL ||
		    strncmp(error.text, samples[i][1], strlen(samples[i][1])) != 0)
			fail_msg("expected \"%s\", not \"%s\"", samples[i][1], error.text);
		descriptions_free(&descriptions);
	}
}

TEST(the_built_in_templates_load)
{
	static const char *const providers[] = { "postgresql", "python", "hotspot", "libstdcxx" };
	struct descriptions descriptions = { 0 };
	string_vector found = { 0 };
	struct error error;

	if (descriptions_load(&descriptions, NULL, &error))
		fail_msg("%s", error.text);
	vector_for_each(block, &descriptions.probes)
		names_add_list(&found, block->provider);
	for (size_t i = 0; i < ARRAY_SIZE(providers); i++)
		assert_true(names_contain(&found, providers[i]));
	string_vector_free(&found);
	descriptions_free(&descriptions);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(suffixes_pair_only_with_their_partners),
		cmocka_unit_test(later_blocks_change_only_what_they_say),
		cmocka_unit_test(an_error_names_its_line_and_cause),
		cmocka_unit_test(the_built_in_templates_load),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
