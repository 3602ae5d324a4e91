/* The merge of record sources, with sources that keep their records in memory. */
#include "capture/merge.h"
#include "unit.h"

#define MAX_SOURCES 7
#define ROUNDS 300
#define END_OF_TIME UINT64_MAX

struct memory_source {
	struct record_source source;
	uint32_t number;
	VECTOR(uint64_t) times;
	size_t next;
	uint64_t complete_until;
	uint64_t unreported_losses;
	size_t runs;
};

struct taken {
	enum record_kind kind;
	uint64_t time;
	uint64_t written_time; /* as its source had it */
	uint32_t source;
	uint64_t lost;
	unsigned int destinations;
};

struct fixture {
	struct source_merge merge;
	struct memory_source sources[MAX_SOURCES];
	VECTOR(struct taken) taken;
};

static struct source_head peek(struct record_source *base)
{
	const struct memory_source *source = (struct memory_source *)base;

	return source->next < source->times.count
		       ? (struct source_head){ source->times.items[source->next], true }
		       : (struct source_head){ source->complete_until };
}

static struct source_head give(struct record_source *base, struct record_stream *stream,
			       uint64_t last)
{
	struct memory_source *source = (struct memory_source *)base;

	source->runs++;
	assert_true(peek(base).has_record && peek(base).time <= last);
	do {
		const uint64_t *time = &source->times.items[source->next++];
		struct record record = { .kind = RECORD_HIT,
					 .cpu = source->number,
					 .payload = (const char *)time };

		record_stream_stamp(stream, &record, *time);
		stream->take(stream->context, &record, NULL, TO_MAXIMAL);
	} while (peek(base).has_record && peek(base).time <= last);
	return peek(base);
}

static void end_drain(struct record_source *base, struct record_stream *stream)
{
	struct memory_source *source = (struct memory_source *)base;

	if (source->unreported_losses)
		record_stream_give_loss(stream, (struct loss){ source->unreported_losses },
					TO_PRINT);
	source->unreported_losses = 0;
}

/* Every test relies on this check that the stream's times rise. */
static void take(void *context, struct record *record, struct live_thread *thread,
		 unsigned int destinations)
{
	struct fixture *fixture = context;
	struct taken taken = { record->kind, record->time, .source = record->cpu,
			       .lost = record->loss.count, destinations };

	(void)thread;
	if (fixture->taken.count)
		assert_true(record->time > fixture->taken.items[fixture->taken.count - 1].time);
	if (record->kind == RECORD_HIT)
		memcpy(&taken.written_time, record->payload, sizeof(taken.written_time));
	vector_push(&fixture->taken, taken);
}

static void set_up(struct fixture *fixture, size_t merged)
{
	*fixture = (struct fixture){ .merge.stream = { take, fixture } };
	for (uint32_t i = 0; i < MAX_SOURCES; i++) {
		fixture->sources[i] = (struct memory_source){ { peek, give, end_drain },
							      i,
							      .complete_until = END_OF_TIME };
		if (i < merged)
			source_merge_add(&fixture->merge, &fixture->sources[i].source);
	}
}

static void tear_down(struct fixture *fixture)
{
	for (size_t i = 0; i < MAX_SOURCES; i++)
		vector_free(&fixture->sources[i].times);
	vector_free(&fixture->taken);
	source_merge_free(&fixture->merge);
}

/* These two take lists of times that end with 0. */
static void write_records(struct memory_source *source, const uint64_t *times)
{
	for (; *times; times++)
		vector_push(&source->times, *times);
}

static void expect_times(const struct fixture *fixture, const uint64_t *times)
{
	size_t count = 0;

	while (times[count])
		count++;
	assert_int_equal(fixture->taken.count, count);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(fixture->taken.items[i].time, times[i]);
}

#define TIMES(...) ((const uint64_t[]){ __VA_ARGS__, 0 })

TEST(records_come_in_order_and_in_runs)
{
	struct fixture fixture;

	set_up(&fixture, 3);
	write_records(&fixture.sources[0], TIMES(10, 20, 30, 70, 100));
	write_records(&fixture.sources[2], TIMES(40, 50, 60, 99));
	assert_true(source_merge_drain(&fixture.merge, 100));
	expect_times(&fixture, TIMES(10, 20, 30, 40, 50, 60, 70, 99));
	assert_int_equal(fixture.sources[0].runs, 2);
	assert_int_equal(fixture.sources[2].runs, 2);
	assert_true(source_merge_drain(&fixture.merge, 101));
	expect_times(&fixture, TIMES(10, 20, 30, 40, 50, 60, 70, 99, 100));
	tear_down(&fixture);
}

TEST(tied_and_late_records_take_the_next_free_time)
{
	struct fixture fixture;

	set_up(&fixture, 2);
	write_records(&fixture.sources[0], TIMES(10, 10, 50, 20));
	write_records(&fixture.sources[1], TIMES(10, 60));
	assert_true(source_merge_drain(&fixture.merge, 100));
	expect_times(&fixture, TIMES(10, 11, 12, 50, 51, 60));
	tear_down(&fixture);
}

TEST(an_incomplete_source_holds_back_later_records)
{
	struct fixture fixture;
	struct memory_source *slow = &fixture.sources[1];

	set_up(&fixture, 2);
	write_records(&fixture.sources[0], TIMES(10, 30, 50, 70));
	slow->complete_until = 30;
	assert_false(source_merge_drain(&fixture.merge, 100));
	expect_times(&fixture, TIMES(10));
	assert_int_equal(fixture.merge.stream.complete_until, 30);

	/* Here it turns out to be incomplete only after it has given a record. */
	write_records(slow, TIMES(40));
	slow->complete_until = 0;
	assert_false(source_merge_drain(&fixture.merge, 100));
	expect_times(&fixture, TIMES(10, 30, 40));
	assert_int_equal(fixture.merge.stream.complete_until, 30);

	write_records(slow, TIMES(45));
	slow->complete_until = 100;
	assert_true(source_merge_drain(&fixture.merge, 100));
	expect_times(&fixture, TIMES(10, 30, 40, 45, 50, 70));
	tear_down(&fixture);
}

TEST(losses_are_reported_even_by_a_drain_that_stops_early)
{
	struct fixture fixture;

	set_up(&fixture, 2);
	write_records(&fixture.sources[0], TIMES(10, 60));
	fixture.sources[0].unreported_losses = 3;
	fixture.sources[1].unreported_losses = 4;
	fixture.sources[1].complete_until = 40;
	assert_false(source_merge_drain(&fixture.merge, 100));
	fixture.sources[1].complete_until = END_OF_TIME;
	assert_true(source_merge_drain(&fixture.merge, 100));
	expect_times(&fixture, TIMES(10, 40, 41, 60));
	assert_int_equal(fixture.taken.items[1].kind, RECORD_LOSS);
	assert_int_equal(fixture.taken.items[1].destinations, TO_PRINT);
	assert_int_equal(fixture.taken.items[1].lost, 3);
	assert_int_equal(fixture.taken.items[2].lost, 4);
	tear_down(&fixture);
}

TEST(sources_come_and_go_between_drains)
{
	struct fixture fixture;

	set_up(&fixture, 0);
	assert_true(source_merge_drain(&fixture.merge, 5));
	write_records(&fixture.sources[0], TIMES(10, 30));
	write_records(&fixture.sources[1], TIMES(20));
	fixture.sources[1].complete_until = 25;
	source_merge_add(&fixture.merge, &fixture.sources[0].source);
	source_merge_add(&fixture.merge, &fixture.sources[1].source);
	assert_false(source_merge_drain(&fixture.merge, 100));
	expect_times(&fixture, TIMES(10, 20));
	source_merge_remove(&fixture.merge, &fixture.sources[1].source);
	assert_true(source_merge_drain(&fixture.merge, 100));
	expect_times(&fixture, TIMES(10, 20, 30));
	tear_down(&fixture);
}

/*
 * Writes records from the source's `complete_until` on, and is then complete up to at most `now`.
 */
static uint64_t advance_randomly(struct memory_source *source, uint64_t now, uint64_t *seed)
{
	uint64_t time = source->complete_until;
	const uint64_t end = random_below(seed, 3) ? now : time + random_below(seed, now - time);
	const uint64_t lost = random_below(seed, 4) ? 0 : random_below(seed, 100);

	while ((time += random_below(seed, 12)) < end)
		vector_push(&source->times, time);
	source->complete_until = end;
	source->unreported_losses += lost;
	return lost;
}

static void expect_all_before(const struct fixture *fixture, size_t source_count, uint64_t time,
			      uint64_t lost)
{
	size_t counts[MAX_SOURCES] = { 0 };
	uint64_t previous = 0;

	vector_for_each(taken, &fixture->taken) {
		const struct memory_source *source = &fixture->sources[taken->source];

		lost -= taken->lost;
		if (taken->kind != RECORD_HIT)
			continue;
		assert_int_equal(taken->written_time, source->times.items[counts[taken->source]++]);
		assert_in_range(taken->written_time, previous, time - 1);
		assert_true(taken->time >= taken->written_time);
		previous = taken->written_time;
	}
	assert_int_equal(lost, 0);
	for (size_t i = 0; i < source_count; i++) {
		const struct memory_source *source = &fixture->sources[i];

		assert_true(counts[i] == source->times.count ||
			    source->times.items[counts[i]] >= time);
	}
}

TEST(random_sources_give_every_record_once_and_in_order)
{
	uint64_t seed = 1;
	size_t stopped_early = 0;

	for (int round = 0; round < ROUNDS; round++) {
		const size_t count = 1 + random_below(&seed, MAX_SOURCES);
		struct fixture fixture;
		uint64_t lost = 0;

		set_up(&fixture, count);
		for (size_t i = 0; i < count; i++)
			fixture.sources[i].complete_until = 1;
		for (uint64_t now = 100; now < 1000; now += 100) {
			uint64_t complete = now;

			for (size_t i = 0; i < count; i++) {
				lost += advance_randomly(&fixture.sources[i], now, &seed);
				if (fixture.sources[i].complete_until < complete)
					complete = fixture.sources[i].complete_until;
			}
			assert_int_equal(source_merge_drain(&fixture.merge, now), complete == now);
			assert_int_equal(fixture.merge.stream.complete_until, complete);
			expect_all_before(&fixture, count, complete, lost);
			stopped_early += complete < now;
		}
		tear_down(&fixture);
	}
	assert_true(stopped_early > ROUNDS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_come_in_order_and_in_runs),
		cmocka_unit_test(tied_and_late_records_take_the_next_free_time),
		cmocka_unit_test(an_incomplete_source_holds_back_later_records),
		cmocka_unit_test(losses_are_reported_even_by_a_drain_that_stops_early),
		cmocka_unit_test(sources_come_and_go_between_drains),
		cmocka_unit_test(random_sources_give_every_record_once_and_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
