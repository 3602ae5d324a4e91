/* Pairing and the call tree, on traces that would take a live test too long to make. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/links.h"
#include "analysis/profile.h"
#include "os/file.h"
#include "trace/writer.h"
#include "unit.h"

static struct catalog *catalog;
static struct trace_writer *writer;
static uint64_t now;
static int fd;

static const struct site *add_site(const char *name, enum tracepoint_type type, const char *spans)
{
	const struct site *site = add_sample_site(
		catalog, (struct sample_site){ "unit", name, "%s", type, 3, "", spans });

	trace_writer_declare(writer, site);
	return site;
}

static int begin_trace(void **state __attribute__((unused)))
{
	catalog = catalog_new();
	fd = memfd_create("trace", 0);
	writer = trace_writer_new(fd, &(struct session){ .version = "test" });
	now = 0;
	return 0;
}

static int end_trace(void **state __attribute__((unused)))
{
	trace_writer_free(writer);
	catalog_free(catalog);
	return close(fd);
}

/* Each is 10 ns after the last. */
static void hit(const struct site *site, uint32_t tid, const char *text)
{
	static char payload[MAX_PAYLOAD_SIZE];
	const struct value value = { .text = text, .length = strlen(text) };

	trace_writer_add(writer,
			 &(struct record){ now += 10, 0, site,
					   .thread = &(struct thread){ 1 + tid % 2, tid },
					   .payload = payload,
					   .payload_size = payload_pack(site, &value, payload) });
}

static struct tn_profile *build(struct pairing_totals *totals)
{
	struct tn_profile *profile = profile_new(TN_BY_SPAN);
	struct pairing *pairing = pairing_new(&profile->sink);
	struct tn_reader *reader;

	assert_int_equal(trace_writer_finish(writer, &(struct summary){ 0 }), 0);
	assert_int_equal(tn_reader_open(file_descriptor_path(fd).text, &reader), 0);
	for (const struct tn_record *record; (record = tn_reader_next(reader));)
		pairing_take(pairing, record, CHOSEN);
	*totals = pairing_finish(pairing, UINT64_MAX);
	tn_reader_close(reader);
	profile_arrange(profile, TN_MEASURE_TIME);
	return profile;
}

static void assert_node(const struct tn_node *node, const char *name, uint64_t count, uint64_t cut,
			uint64_t time)
{
	assert_non_null(node);
	assert_string_equal(tn_profile_descriptor(node), name);
	assert_int_equal(tn_profile_count(node), count);
	assert_int_equal(tn_profile_cut_count(node), cut);
	assert_int_equal(tn_profile_value_ns(node), time);
}

TEST(an_open_span_outlasts_any_number_of_passing_threads)
{
	const struct site *entry = add_site("in", TYPE_ENTRY, "a"),
			  *exit = add_site("out", TYPE_EXIT, "a");
	const uint64_t passing = UINT64_C(2) * PAIRING_MAX_THREADS;
	struct pairing_totals totals;
	struct tn_profile *profile;

	hit(entry, 1, "");
	for (uint32_t tid = 2; tid < 2 + passing; tid++) {
		hit(entry, tid, "");
		hit(exit, tid, "");
	}
	hit(exit, 1, "");
	profile = build(&totals);
	assert_node(tn_profile_roots(profile), "unit.a", passing + 1, 0, 30 * passing + 10);
	assert_int_equal(totals.overflows, 0);
	tn_profile_free(profile);
}

TEST(too_much_that_is_open_is_cut_and_counted)
{
	static char text[STRING_MAX_LENGTH];
	const struct site *entry = add_site("in", TYPE_ENTRY, "a");
	const uint32_t large = PAIRING_MAX_HELD / sizeof(text), small = PAIRING_MAX_THREADS;
	struct pairing_totals totals;

	memset(text, 'x', sizeof(text) - 1);
	for (uint32_t tid = 1; tid <= large + small; tid++)
		hit(entry, tid, tid <= large ? text : "");
	tn_profile_free(build(&totals));
	assert_int_equal(totals.cut, large + small);
	assert_true(totals.overflows >= 2);
}

TEST(past_the_limit_on_labels_a_span_keeps_its_own_name)
{
	const struct site *entry, *exit = add_site("out", TYPE_EXIT, "a");
	struct pairing_totals totals;
	struct tn_profile *profile;
	char label[16];

	entry = add_sample_site(catalog,
				(struct sample_site){ "unit", "in", "%s", TYPE_ENTRY, 3, "", "a" });
	catalog->tracepoints.items[entry->tracepoint->index]->label = string_copy("arg0");
	for (int i = 0; i < PROFILE_MAX_LABELS + 7; i++) {
		snprintf(label, sizeof(label), "%d", i);
		hit(entry, 1, label);
		hit(exit, 1, "");
	}
	profile = build(&totals);
	assert_node(tn_profile_roots(profile), "unit.a", 7, 0, 70);
	assert_node(tn_profile_next(tn_profile_roots(profile)), "unit.a: 0", 1, 0, 10);
	assert_int_equal(tn_profile_coarsened(profile), 7);
	tn_profile_free(profile);
}

TEST(registered_entries_and_exits_pair_without_a_name)
{
	const struct site *outer = add_site("tp0", TYPE_ENTRY, ""),
			  *inner = add_site("tp1", TYPE_ENTRY, "");
	const struct site *exit = add_site("tp2", TYPE_EXIT, "");
	struct pairing_totals totals;
	struct tn_profile *profile;

	hit(outer, 1, "");
	hit(inner, 1, "");
	hit(exit, 1, "");
	hit(exit, 1, "");
	profile = build(&totals);
	assert_node(tn_profile_roots(profile), "unit.tp0", 1, 0, 30);
	assert_node(tn_profile_children(tn_profile_roots(profile)), "unit.tp1", 1, 0, 10);
	tn_profile_free(profile);
}

TEST(a_gap_cuts_only_its_own_process)
{
	const struct site *entry = add_site("in", TYPE_ENTRY, "a"),
			  *exit = add_site("out", TYPE_EXIT, "a");
	struct pairing_totals totals;
	struct tn_profile *profile;

	hit(entry, 1, "");
	hit(entry, 2, "");
	trace_writer_add(writer,
			 &(struct record){ now, .kind = RECORD_LOSS,
					   .loss = { .gap = 5, .pid = 2, .cause = "test" } });
	hit(exit, 2, "");
	hit(exit, 1, "");
	profile = build(&totals);
	assert_node(tn_profile_roots(profile), "unit.a", 1, 2, 10);
	assert_int_equal(totals.gaps, 1);
	tn_profile_free(profile);
}

TEST(a_failure_probe_with_nothing_open_makes_no_span)
{
	const struct site *entry = add_site("in", TYPE_ENTRY, "a");
	const struct site *abort = add_site("abort", TYPE_EXCEPTION_EXIT, "a");
	struct pairing_totals totals;
	struct tn_profile *profile;

	hit(abort, 1, "");
	hit(add_site("alone", TYPE_EXIT, "b"), 1, "");
	hit(entry, 1, "");
	hit(abort, 1, "");
	profile = build(&totals);
	assert_node(tn_profile_roots(profile), "unit.a", 1, 0, 10);
	assert_int_equal(tn_profile_roots(profile)->failed, 1);
	assert_int_equal(totals.cut, 0);
	tn_profile_free(profile);
}

static void own_nothing(const struct span *span __attribute__((unused)),
			struct link_end *end __attribute__((unused)))
{
}

/* An end's time is its id. */
static void count_match(void *count, const struct link_end *from, const struct link_end *to,
			const struct tracepoint *tracepoint __attribute__((unused)))
{
	assert_int_equal(from->time, to->time);
	++*(size_t *)count;
}

static void take_link(struct links *links, const struct site *site, int64_t id)
{
	static char payload[MAX_PAYLOAD_SIZE];
	const struct record record = { .site = site,
				       .payload = payload,
				       .payload_size = payload_pack(
					       site, &(struct value){ .bits = id }, payload) };

	links_take(links,
		   &(struct mark){ &record, NULL, &(struct span_thread){ 0 }, &(struct span){ 0 },
				   id },
		   own_nothing);
}

TEST(just_the_latest_links_are_remembered_from_either_end)
{
	const struct site *ends[] = {
		add_sample_site(catalog,
				(struct sample_site){ "unit", "a__out", "%ld", TYPE_LINK_OUT }),
		add_sample_site(catalog,
				(struct sample_site){ "unit", "a__in", "%ld", TYPE_LINK_IN }),
	};

	for (size_t first = 0; first < ARRAY_SIZE(ends); first++) {
		struct view_request request = { 0 };
		size_t matched = 0;
		struct links *links = links_new(count_match, &matched);

		for (int64_t id = 0; id < LINKS_REMEMBERED + 9; id++)
			take_link(links, ends[first], id);
		for (int64_t id = 0; id < LINKS_REMEMBERED + 9; id++) {
			take_link(links, ends[!first], id);
			assert_int_equal(matched, id < 9 ? 0 : id - 8);
		}
		links_finish(links, &request);
		assert_non_null(strstr(request.notes.items[0], "no link out: 9;"));
		string_vector_free(&request.notes);
	}
}

int main(void)
{
#define ON_TRACE(test) cmocka_unit_test_setup_teardown(test, begin_trace, end_trace)
	const struct CMUnitTest tests[] = {
		ON_TRACE(an_open_span_outlasts_any_number_of_passing_threads),
		ON_TRACE(too_much_that_is_open_is_cut_and_counted),
		ON_TRACE(past_the_limit_on_labels_a_span_keeps_its_own_name),
		ON_TRACE(registered_entries_and_exits_pair_without_a_name),
		ON_TRACE(a_gap_cuts_only_its_own_process),
		ON_TRACE(a_failure_probe_with_nothing_open_makes_no_span),
		ON_TRACE(just_the_latest_links_are_remembered_from_either_end),
	};

	return cmocka_run_group_tests_name("spans", tests, NULL, NULL);
}
