#include "store/slow_reader.h"

#include "unit.h"

static uint64_t miss(struct slow_reader *reader, uint64_t time, struct loss loss)
{
	return slow_reader_miss(reader,
				&(struct record){ time, .kind = RECORD_LOSS, .loss = loss });
}

TEST(gaps_are_told_as_one_that_covers_them_all)
{
	struct slow_reader reader = { 0 };
	struct record told;

	assert_int_equal(miss(&reader, 100, (struct loss){ 0, 30, 7, "one" }), 0);
	assert_int_equal(miss(&reader, 200, (struct loss){ 0, 10, 8, "another" }), 0);
	assert_int_equal(miss(&reader, 300, (struct loss){ .count = 5 }), 5);
	told = slow_reader_take(&reader);
	assert_true(told.time == 200 && told.loss.gap == 130 && !told.loss.pid);
	assert_string_equal(told.loss.cause, "several causes");
	told = slow_reader_take(&reader);
	assert_true(told.time == 300 && told.loss.count == 5 && !told.loss.gap);
	assert_false(slow_reader_has_missed(&reader));
}

TEST(a_later_gap_may_reach_further_back)
{
	struct slow_reader reader = { 0 };
	struct record told;

	miss(&reader, 50, (struct loss){ .count = 1 });
	miss(&reader, 100, (struct loss){ 0, 30, 7, "one" });
	miss(&reader, 200, (struct loss){ 0, 190, 7, "one" });
	assert_int_equal(slow_reader_take(&reader).time, 50);
	told = slow_reader_take(&reader);
	assert_true(told.time == 200 && told.loss.gap == 190 && told.loss.pid == 7);
	assert_string_equal(told.loss.cause, "one");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(gaps_are_told_as_one_that_covers_them_all),
		cmocka_unit_test(a_later_gap_may_reach_further_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
