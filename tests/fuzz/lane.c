/* A lane's rings and counters, as a hostile process might fill them. */
#include "capture/merge.h"
#include "fuzz.h"
#include "lane/source.h"

#define SITE_COUNT 4
#define ROUNDS 2

static void take(void *context, struct record *record, struct live_thread *thread,
		 unsigned int destinations)
{
	struct buffer *text = context;

	text->length = 0;
	if (thread && (destinations & TO_ANY_WITH_ARGUMENTS))
		record_add_text(record, text);
}

static void ignore_end(void *context, struct live_thread *thread)
{
	(void)context, (void)thread;
}

static const struct object *make_object(void)
{
	static const char *const templates[SITE_COUNT] = { "", "%d %lu %f", "%s",
							   "%.*s %s %c %s %p" };
	struct catalog *catalog = catalog_new();
	struct object *object = catalog_add_object(catalog, "input", -1);

	for (size_t i = 0; i < SITE_COUNT; i++) {
		struct site_draft draft = { .component = string_copy("a"),
					    .name = string_format("b%zu", i),
					    .id = -1 };

		site_draft_set_template(&draft, string_copy(templates[i]));
		for (size_t j = 0; j < draft.site.argument_count; j++)
			draft.site.arguments[j].kind = draft.site.parsed.kinds[j];
		vector_push(&object->lane.sites, catalog_add_site(catalog, object, &draft));
	}
	return object;
}

static void put(int fd, uint64_t offset, const void *bytes, size_t size)
{
	if (pwrite(fd, bytes, size, (off_t)offset) != (ssize_t)size)
		abort();
}

/* The input is the counters, and then the words of a ring, whose head moves through them. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct lane_layout layout = { 2, SITE_COUNT + 2,
						   LANE_MIN_RING_SIZE / sizeof(uint64_t) };
	static const struct capture_events events = { .thread_ended = ignore_end };
	static const struct object *object;
	const size_t counters_size = (SITE_COUNT + 1) * sizeof(struct lane_counters);
	struct lane lane = { { dup(file_holding("", 0)) }, 1, .cpu_count = 2 };
	struct lane_source *source = memory_zeroed(1, sizeof(*source));
	struct live_threads threads = { &events };
	struct hit_counts counts = { 0 };
	struct buffer text = { 0 };
	struct source_merge merge = { .stream = { take, &text } };

	object = object ? object : make_object();
	put(lane.file.fd, lane_data_offset(&layout, 2), "", 1);
	put(lane.file.fd, lane_row_offset(&layout, 0), data,
	    size < counters_size ? size : counters_size);
	for (uint32_t ring = 0; ring < layout.ring_count; ring++)
		put(lane.file.fd, lane_data_offset(&layout, ring), data, size);
	lane_reader_open(&lane.reader, &lane.file, &layout);
	lane_number_sites(&lane, 1, object);
	for (uint32_t i = 1; i <= SITE_COUNT; i++)
		lane_set_destinations(&lane, i, TO_ANY, &counts);
	lane_source_init(source, &threads);
	lane_source_fix_clock(source, (struct lane_anchor){ 0 }, (struct lane_anchor){ 3, 1 });
	lane_source_add(source, &lane);
	source_merge_add(&merge, &source->base);
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		const uint64_t words = size / sizeof(uint64_t);

		/* The second ring has been round once. */
		for (uint32_t ring = 0; ring < layout.ring_count; ring++)
			put(lane.file.fd, LANE_RINGS + ring * sizeof(struct lane_ring),
			    &(uint64_t){ lane_head(words * round / ROUNDS +
						   (size % 2 ? ring * layout.ring_words : 0)) },
			    sizeof(uint64_t));
		lane.is_closing = round == ROUNDS;
		source_merge_drain(&merge, round == ROUNDS ? UINT64_MAX - 1 : UINT32_MAX);
	}
	if (!lane_is_done(&lane))
		abort();
	lane_close(&lane);
	source_merge_free(&merge);
	lane_source_free(source);
	hit_counts_free(&counts);
	live_threads_end_all(&threads);
	buffer_free(&text);
	free(source);
	return 0;
}
