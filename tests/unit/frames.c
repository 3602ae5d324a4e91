/* Callers and stacks in trace files and in the history. */
#include <sys/mman.h>
#include <unistd.h>

#include "os/file.h"
#include "store/history.h"
#include "store/image.h"
#include "trace/reader.h"
#include "trace/writer.h"
#include "unit.h"

#define FRAME_COUNT 300
#define SPAN "shop::Cart::add(int, char const*)"

static const struct thread thread = { 1, 1, "one" };
static struct catalog *catalog;
static struct frame_table table;

static int set_up(void **state __attribute__((unused)))
{
	struct site_draft draft = { .component = string_copy("mt"),
				    .name = string_copy(SPAN "__entry"),
				    .tracepoint = { .type = TYPE_ENTRY, .is_function = true } };

	catalog = catalog_new();
	site_draft_set_template(&draft, string_copy(SPAN));
	vector_push(&draft.tracepoint.spans, string_copy(SPAN));
	catalog_add_site(catalog, catalog_add_object(catalog, "/bin/shop", -1), &draft);
	for (uint32_t i = 0; i < FRAME_COUNT; i++)
		frame_table_add(&table, &(struct frame){ i % 2 ? "odd" : NULL, "cart.cc",
							 "/bin/shop", UINT64_MAX - i, i });
	return 0;
}

/* Its frames follow from its number, which is also its time. */
static struct record make_record(uint64_t number)
{
	return (struct record){
		number,
		.site = catalog->sites.items[0],
		.thread = &thread,
		.caller = number % 3 ? table.frames.items[number % FRAME_COUNT] : NULL,
		.stack = table.frames.items + number % 7,
		.stack_depth = number % 4 ? number % (FRAME_COUNT - 7) : 0,
	};
}

static void assert_same_frame(const struct frame *read, const struct frame *written)
{
	assert_int_equal(!read, !written);
	if (!read || !written)
		return;
	assert_string_equal(read->function ?: "none", written->function ?: "none");
	assert_string_equal(read->file, "cart.cc");
	assert_string_equal(read->object, "/bin/shop");
	assert_int_equal(read->offset, written->offset);
	assert_int_equal(read->line, written->line);
}

static size_t count_intact(const char *path)
{
	struct trace_reader *reader;
	struct record record;
	struct error error;
	size_t count = 0;

	assert_int_equal(trace_reader_open(path, &reader, &error), 0);
	for (; trace_reader_next(reader, &record); count++) {
		const struct record written = make_record(record.time);

		assert_int_equal(record.site->tracepoint->spans.count, 1);
		assert_string_equal(record.site->tracepoint->spans.items[0], SPAN);
		assert_same_frame(record.caller, written.caller);
		assert_int_equal(record.stack_depth, written.stack_depth);
		for (size_t i = 0; i < record.stack_depth; i++)
			assert_same_frame(record.stack[i], written.stack[i]);
	}
	trace_reader_close(reader);
	return count;
}

TEST(a_chunk_defines_the_frames_that_it_uses)
{
	const int fd = memfd_create("trace", 0);
	struct trace_writer *writer = trace_writer_new(fd, &(struct session){ .version = "test" });

	for (uint64_t number = 1; number <= 1000; number++) {
		const struct record record = make_record(number);

		trace_writer_add(writer, &record);
		if (number == 900)
			assert_int_equal(trace_writer_flush(writer), 0);
	}
	assert_int_equal(trace_writer_finish(writer, &(struct summary){ 0 }), 0);
	assert_int_equal(count_intact(file_descriptor_path(fd).text), 1000);
	assert_int_equal(pwrite(fd, "damage", 6, 100), 6);
	assert_int_equal(count_intact(file_descriptor_path(fd).text), 100);
	trace_writer_free(writer);
	close(fd);
}

TEST(a_history_that_has_wrapped_keeps_each_hit_with_its_frames)
{
	char path[] = "/tmp/tracenote-frames-XXXXXX";
	struct snapshot snapshot = { 0 };
	struct chain chain = { 0 };
	struct history *history;
	struct error error;
	const void *memory;
	size_t size;

	close(mkstemp(path));
	assert_int_equal(history_new(memfd_create("history", 0), MIB, 16 * KIB, &history), 0);
	for (uint64_t number = 1; number <= 1000; number++) {
		const struct record record = make_record(number);

		history_add(history, &chain, &record, number % 2 ? TO_MINIMAL : TO_MAXIMAL);
	}
	memory = history_memory(history, &size);
	assert_true(history_image_take(&snapshot.image, memory, size));
	vector_push(&snapshot.sites, catalog->sites.items[0]);
	vector_for_each(frame, &table.frames)
		vector_push(&snapshot.frames, *frame);
	assert_int_equal(snapshot_write(&snapshot, path, false, &error), 0);
	assert_in_range(chain.records, 10, 500);
	assert_int_equal(count_intact(path), chain.records);
	unlink(path);
	snapshot_free(&snapshot);
	history_free(history);
}

TEST(a_frame_is_kept_once_and_bounded)
{
	char path[2000] = { 0 };
	struct frame_table own = { 0 };
	const struct frame *first;

	memset(path, 'x', sizeof(path) - 1);
	path[sizeof(path) - 2] = 'c';
	first = frame_table_add(&own, &(struct frame){ path, path, .line = 1 });
	assert_ptr_equal(frame_table_add(&own, &(struct frame){ path, path, .line = 1 }), first);
	assert_ptr_not_equal(frame_table_add(&own, &(struct frame){ path, path, .line = 2 }),
			     first);
	assert_int_equal(strlen(first->function), 1024);
	assert_string_equal(first->file, path + sizeof(path) - 513);
	assert_null(first->object);
	frame_table_free(&own);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_chunk_defines_the_frames_that_it_uses),
		cmocka_unit_test(a_history_that_has_wrapped_keeps_each_hit_with_its_frames),
		cmocka_unit_test(a_frame_is_kept_once_and_bounded),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
