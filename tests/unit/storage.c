/* Trace files and the history, without a kernel. */
#include <sys/mman.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/file.h"
#include "spans/stack.h"
#include "store/history.h"
#include "store/image.h"
#include "store/throttle.h"
#include "trace/chunk.h"
#include "trace/overlap.h"
#include "trace/reader.h"
#include "trace/writer.h"
#include "unit.h"

#define CHUNKS 12
#define RECORDS_PER_CHUNK 40

static struct catalog *catalog;
static const struct site *numbered;
static const struct thread threads[] = { { 1, 1, "one" },
					 { 1, 257, "same slot" },
					 { 1, 3, "three" } };

/* Everything about a record follows from its number, which is also its time. */
static struct record make_record(uint64_t number, size_t thread, size_t text_length)
{
	static char payload[MAX_PAYLOAD_SIZE], text[STRING_MAX_LENGTH];
	const struct value values[] = { { .bits = -number },
					{ .text = text, .length = text_length },
					{ .text = text, .length = text_length } };

	memset(text, 'a' + (int)(number % 26), text_length);
	return (struct record){ .kind = RECORD_HIT,
				.time = number,
				.wall_offset = 1000,
				.site = numbered,
				.thread = &threads[thread],
				.cpu = number % 5,
				.payload = payload,
				.payload_size = payload_pack(numbered, values, payload) };
}

static void assert_intact(const struct record *record)
{
	struct record_values storage;
	const struct value *values = record_unpack(record, &storage);

	assert_string_equal(record->site->tracepoint->full_name, "unit.numbered");
	assert_int_equal(record->wall_offset, 1000);
	assert_int_equal(record->cpu, record->time % 5);
	assert_int_equal(values[0].bits, -record->time);
	assert_int_equal(values[1].length, values[2].length);
	for (size_t i = 0; i < values[2].length; i++)
		assert_true(values[2].text[i] == 'a' + (int)(record->time % 26));
}

/* `ends` gets the offset at which each chunk of records ends. */
static void write_sample_trace(struct buffer *bytes, size_t *ends)
{
	const int fd = memfd_create("trace", 0);
	struct trace_writer *writer = trace_writer_new(fd, &(struct session){ .version = "test" });

	for (uint64_t number = 1; number <= CHUNKS * RECORDS_PER_CHUNK; number++) {
		const struct record record = make_record(number, number % 3, number % 50);

		trace_writer_add(writer, &record);
		if (number % RECORDS_PER_CHUNK == 0) {
			assert_int_equal(trace_writer_flush(writer), 0);
			ends[number / RECORDS_PER_CHUNK - 1] = lseek(fd, 0, SEEK_CUR);
		}
	}
	assert_int_equal(trace_writer_finish(writer, &(struct summary){ 0 }), 0);
	trace_writer_free(writer);
	assert_int_equal(file_read_at(0, file_descriptor_path(fd).text, MIB, bytes), 0);
	close(fd);
}

/* Returns how many records were read, and whether the reader found the file whole. */
static size_t read_back(const char *bytes, size_t size, bool *is_complete)
{
	const int fd = memfd_create("trace", 0);
	struct trace_reader *reader;
	struct record record;
	struct error error;
	size_t count = 0;

	assert_int_equal(file_write_all(fd, bytes, size), 0);
	assert_int_equal(trace_reader_open(file_descriptor_path(fd).text, &reader, &error), 0);
	for (uint64_t last = 0; trace_reader_next(reader, &record); last = record.time, count++) {
		assert_true(record.time > last);
		assert_memory_equal(record.thread, &threads[record.time % 3], sizeof(*threads));
		assert_intact(&record);
	}
	*is_complete = trace_reader_check(reader, &error) == 0;
	trace_reader_close(reader);
	close(fd);
	return count;
}

TEST(a_cut_anywhere_keeps_the_chunks_before_it)
{
	struct buffer bytes = { 0 };
	size_t ends[CHUNKS] = { 0 }, whole = 0;
	bool is_complete;

	write_sample_trace(&bytes, ends);
	for (size_t size = 1; size <= bytes.length; size++) {
		whole += whole < CHUNKS && size == ends[whole];
		assert_int_equal(read_back(bytes.data, size, &is_complete),
				 whole * RECORDS_PER_CHUNK);
		assert_int_equal(is_complete, size == bytes.length);
	}
	buffer_free(&bytes);
}

TEST(a_flipped_byte_anywhere_costs_only_its_chunk)
{
	struct buffer bytes = { 0 };
	size_t ends[CHUNKS] = { 0 };
	uint64_t seed = 3;
	bool is_complete;

	write_sample_trace(&bytes, ends);
	for (size_t place = 0; place < bytes.length;
	     place += 1 + random_below(&seed, place < 64 ? 1 : 7)) {
		const bool hits_records =
			place >= sizeof(struct file_header) && place < ends[CHUNKS - 1];
		const char flip = (char)(1 << random_below(&seed, 8));

		bytes.data[place] ^= flip;
		assert_int_equal(read_back(bytes.data, bytes.length, &is_complete),
				 (CHUNKS - hits_records) * RECORDS_PER_CHUNK);
		assert_false(is_complete);
		bytes.data[place] ^= flip;
	}
	buffer_free(&bytes);
}

/* Chunks that fill quickly are compressed less, and must hold the same records. */
static size_t store_and_read_back(uint64_t time_step)
{
	const uint64_t count = 60000;
	const int fd = memfd_create("trace", 0);
	struct trace_writer *writer = trace_writer_new(fd, &(struct session){ .version = "test" });
	struct trace_reader *reader;
	struct record record;
	struct error error;
	size_t size;

	for (uint64_t i = 1; i <= count; i++) {
		record = make_record(i, i / 7 % 3, i % 12);
		record.time *= time_step;
		trace_writer_add(writer, &record);
	}
	assert_int_equal(trace_writer_finish(writer, &(struct summary){ 0 }), 0);
	size = trace_writer_size(writer);
	trace_writer_free(writer);
	assert_int_equal(trace_reader_open(file_descriptor_path(fd).text, &reader, &error), 0);
	for (uint64_t i = 1; i <= count; i++) {
		assert_true(trace_reader_next(reader, &record));
		assert_int_equal(record.time, i * time_step);
		assert_int_equal(record.thread->tid, threads[i / 7 % 3].tid);
		record.time = i;
		assert_intact(&record);
	}
	assert_false(trace_reader_next(reader, &record));
	assert_int_equal(trace_reader_check(reader, &error), 0);
	trace_reader_close(reader);
	close(fd);
	return size;
}

TEST(only_a_flood_is_compressed_less)
{
	assert_true(store_and_read_back(200) > store_and_read_back(16000) * 5 / 4);
}

TEST(a_missing_chunk_is_noticed)
{
	struct buffer bytes = { 0 };
	size_t ends[CHUNKS] = { 0 };
	bool is_complete;

	write_sample_trace(&bytes, ends);
	memmove(bytes.data + ends[2], bytes.data + ends[3], bytes.length - ends[3]);
	assert_int_equal(read_back(bytes.data, bytes.length - (ends[3] - ends[2]), &is_complete),
			 (CHUNKS - 1) * RECORDS_PER_CHUNK);
	assert_false(is_complete);
	buffer_free(&bytes);
}

struct kept {
	uint64_t count[ARRAY_SIZE(threads)];
	uint64_t newest[ARRAY_SIZE(threads)];
	uint64_t overwritten;
};

static struct kept snap_and_read(const struct history *history)
{
	struct snapshot snapshot = { 0 };
	char path[] = "/tmp/tracenote-unit-XXXXXX";
	struct trace_reader *reader;
	struct kept kept = { 0 };
	struct record record;
	struct error error;
	size_t size;
	const void *memory = history_memory(history, &size);

	close(mkstemp(path));
	vector_push(&snapshot.sites, numbered);
	assert_true(history_image_take(&snapshot.image, memory, size));
	assert_int_equal(snapshot_write(&snapshot, path, false, &error), 0);
	assert_int_equal(trace_reader_open(path, &reader, &error), 0);
	unlink(path);
	while (trace_reader_next(reader, &record)) {
		const size_t thread = record.thread->tid == 1     ? 0
				      : record.thread->tid == 257 ? 1
								  : 2;

		assert_intact(&record);
		assert_true(record.time > kept.newest[thread]);
		kept.count[thread]++;
		kept.newest[thread] = record.time;
	}
	kept.overwritten = trace_reader_facts(reader)->summary.overwritten;
	trace_reader_close(reader);
	snapshot_free(&snapshot);
	return kept;
}

static struct history *open_history(uint64_t size, uint64_t chain_size)
{
	struct history *history = NULL;

	assert_int_equal(history_new(memfd_create("history", 0), size, chain_size, &history), 0);
	return history;
}

/*
 * With records from a few bytes to more than two blocks, and chains that wrap, compete and retire.
 */
TEST(history_keeps_whole_records_and_counts_the_rest)
{
	static const uint64_t chain_sizes[] = { 1000, 16 * KIB, MIB };
	uint64_t seed = 11;

	for (size_t i = 0; i < ARRAY_SIZE(chain_sizes); i++) {
		struct history *history = open_history(HISTORY_MIN_SIZE, chain_sizes[i]);
		struct chain chains[ARRAY_SIZE(threads)] = { 0 };

		for (uint64_t number = 1; number <= 6000; number++) {
			const size_t thread = random_below(&seed, ARRAY_SIZE(threads));
			const struct record record = make_record(
				number, thread,
				random_below(&seed,
					     random_below(&seed, 20) ? 40 : STRING_MAX_LENGTH + 1));
			struct kept kept;

			history_add(history, &chains[thread], &record, TO_MAXIMAL);
			if (!random_below(&seed, 500))
				history_retire(history, &chains[thread]);
			if (number % 300)
				continue;
			kept = snap_and_read(history);
			assert_int_equal(kept.newest[thread], number);
			assert_int_equal(kept.count[0] + kept.count[1] + kept.count[2],
					 history_totals(history, TO_BUFFER).records);
			assert_int_equal(kept.overwritten,
					 history_totals(history, TO_BUFFER).overwritten);
			assert_int_equal(kept.count[0] + kept.count[1] + kept.count[2] +
						 kept.overwritten,
					 number);
		}
		history_free(history);
	}
}

TEST(a_busy_thread_takes_from_the_dead_and_then_from_itself)
{
	struct history *history = open_history(HISTORY_MIN_SIZE, MIB);
	struct chain chains[ARRAY_SIZE(threads)] = { 0 };
	struct kept kept;

	for (uint64_t number = 1; number <= 100000; number++) {
		const size_t thread = number <= 1000 ? 0 : number <= 2000 ? 1 : 2;
		const struct record record = make_record(number, thread, 5);

		history_add(history, &chains[thread], &record, TO_MAXIMAL);
		if (number == 2000) {
			history_retire(history, &chains[1]);
			assert_int_equal(snap_and_read(history).count[1], 1000);
		}
	}
	kept = snap_and_read(history);
	assert_int_equal(kept.count[0], 1000);
	assert_int_equal(kept.count[1], 0);
	assert_int_equal(kept.newest[2], 100000);
	history_free(history);
}

TEST(a_day_of_constant_firing_takes_few_snaps)
{
	struct throttle storm = { 0 }, steady = { 0 };
	size_t storm_snaps = 0, steady_snaps = 0;

	for (uint64_t now = DAY; now < 2 * DAY; now += 50 * MILLISECOND) {
		storm_snaps += throttle_take_with_backoff(&storm, now);
		steady_snaps += now % (2 * SECOND) == 0 && throttle_take_with_backoff(&steady, now);
		if (now == DAY + 50 * MILLISECOND)
			assert_int_equal(storm_snaps, 2);
		if (now == DAY + 60 * SECOND)
			assert_int_equal(steady_snaps, 31);
	}
	assert_in_range(storm_snaps, 30, 40);
	assert_in_range(steady_snaps, 32, 32 + 24 * 60);
	/* After a quiet spell, the next firing is allowed at once. */
	assert_true(throttle_take_with_backoff(&storm, 3 * DAY));
}

TEST(an_exit_closes_the_innermost_span_of_its_name)
{
	const struct site *outer =
		add_sample_site(catalog, (struct sample_site){ "unit", "outer__entry", "",
							       TYPE_ENTRY, .span = "outer" });
	const struct site *inner =
		add_sample_site(catalog, (struct sample_site){ "unit", "inner__entry", "",
							       TYPE_ENTRY, .span = "inner" });
	const struct site *end =
		add_sample_site(catalog, (struct sample_site){ "unit", "outer__exit", "", TYPE_EXIT,
							       .span = "outer" });
	const struct site *steps[] = { end, inner, outer, outer, inner, end, end, end };
	const size_t depths[] = { 0, 1, 2, 3, 4, 2, 1, 1 };
	struct span_stack stack = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		span_stack_take(&stack, &(struct record){ .thread = &(struct thread){ 0 },
							  .site = steps[i] });
		assert_int_equal(stack.depth, depths[i]);
	}
	for (int i = 0; i < 1000; i++)
		span_stack_take(&stack,
				&(struct record){ .thread = &(struct thread){ 0 }, .site = outer });
	assert_int_equal(stack.depth, SPAN_STACK_MAX_DEPTH);
	span_stack_take(&stack, &(struct record){ .thread = &(struct thread){ 0 },
						  .site = inner,
						  .flags = RECORD_AFTER_BREAK });
	assert_int_equal(stack.depth, 1);
	span_stack_free(&stack);
}

TEST(only_the_same_record_in_another_snap_is_a_repeat)
{
	/* The readers are only compared. */
	const struct trace_reader *const first = (void *)&catalog, *const second =
									   (void *)&numbered;
	struct overlap *overlap = overlap_new(NULL);
	const struct thread one = { 1, 1 }, other = { 1, 2 };
	struct record first_state = { 5, .thread = &one, .kind = RECORD_STATE };
	struct record other_state = { 5, .thread = &other, .kind = RECORD_STATE };
	struct record crash = { 5, .thread = &one, .kind = RECORD_CRASH };

	assert_true(overlap_take(overlap, first, &first_state));
	assert_false(overlap_take(overlap, second, &first_state));
	assert_true(overlap_take(overlap, second, &other_state));
	assert_true(overlap_take(overlap, second, &crash));
	overlap_free(overlap);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cut_anywhere_keeps_the_chunks_before_it),
		cmocka_unit_test(a_flipped_byte_anywhere_costs_only_its_chunk),
		cmocka_unit_test(only_a_flood_is_compressed_less),
		cmocka_unit_test(a_missing_chunk_is_noticed),
		cmocka_unit_test(history_keeps_whole_records_and_counts_the_rest),
		cmocka_unit_test(a_busy_thread_takes_from_the_dead_and_then_from_itself),
		cmocka_unit_test(a_day_of_constant_firing_takes_few_snaps),
		cmocka_unit_test(an_exit_closes_the_innermost_span_of_its_name),
		cmocka_unit_test(only_the_same_record_in_another_snap_is_a_repeat),
	};

	catalog = catalog_new();
	numbered =
		add_sample_site(catalog, (struct sample_site){ "unit", "numbered", "%ld %s %s" });
	return cmocka_run_group_tests(tests, NULL, NULL);
}
