#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "os/clock.h"
#include "unit.h"
#include "util/heap.h"
#include "util/json.h"
#include "util/number.h"
#include "util/text.h"
#include "util/varint.h"

static void assert_holds(struct buffer *buffer, const char *expected)
{
	assert_string_equal(buffer_string(buffer), expected);
	buffer_free(buffer);
}

/*
 * An escape code, C1's CSI, a right-to-left override, an overlong slash, a surrogate, a cut
 * sequence.
 */
static const char hostile[] = "é\033[2J\n\xc2\x9b\xe2\x80\xae\xc0\xaf\xed\xa0\x80\"\\\xe2\x82";

TEST(text_stays_text_on_a_terminal)
{
	struct buffer out = { 0 };

	text_escape_string(&out, hostile);
	assert_holds(
		&out,
		"é\\x1b[2J\\n\\xc2\\x9b\\xe2\\x80\\xae\\xc0\\xaf\\xed\\xa0\\x80\"\\\\xe2\\x82");
}

TEST(text_stays_text_in_json)
{
	struct buffer out = { 0 };

	json_string(&(struct json){ &out }, NULL, hostile);
	assert_holds(
		&out,
		"\"é\\u001b[2J\\n\\u009b\\u202e\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\\\"\\\\\\ufffd\\ufffd\"");
	json_bytes(&(struct json){ &out }, NULL, "a\0b", 3);
	assert_holds(&out, "\"a\\u0000b\"");
}

/* Plain text is passed over several bytes at a time, and short strings take a way of their own. */
TEST(a_byte_is_escaped_alike_wherever_it_stands)
{
	char plain[48] = { 0 };

	memset(plain, 'a', sizeof(plain) - 1);
	for (int byte = 1; byte <= UINT8_MAX; byte++) {
		for (int place = 0; place < (int)sizeof(plain); place++) {
			char *text = string_format("%.*s%c~ bcdefg", place, plain, byte);
			struct buffer out = { 0 }, expected = { 0 };

			for (const char *next = text; *next; next++)
				text_escape(&expected, next, 1);
			json_bytes(&(struct json){ &expected }, NULL, text, strlen(text));
			text_escape_string(&out, text);
			json_string(&(struct json){ &out }, NULL, text);
			assert_holds(&out, buffer_string(&expected));
			buffer_free(&expected);
			free(text);
		}
	}
}

static void assert_written_as_printf_would(uint64_t number, unsigned int digits)
{
	struct buffer out = { 0 };
	char expected[64];

	snprintf(expected, sizeof(expected), "%0*" PRIu64 "%0*" PRIx64, digits, number, digits,
		 number);
	buffer_add_decimal(&out, number, digits);
	buffer_add_hex(&out, number, digits);
	assert_holds(&out, expected);
}

TEST(numbers_of_every_length_are_written_whole)
{
	for (unsigned int digits = 0; digits <= 24; digits++) {
		for (uint64_t power = 1, i = 0; i < 20; power *= 10, i++) {
			assert_written_as_printf_would(power - 1, digits);
			assert_written_as_printf_would(power, digits);
		}
		for (int bits = 0; bits < 64; bits++) {
			assert_written_as_printf_would(UINT64_MAX >> bits, digits);
			assert_written_as_printf_would(UINT64_C(1) << bits, digits);
		}
	}
}

TEST(json_numbers_read_back_the_same)
{
	struct buffer out = { 0 };
	struct json json = { &out };

	json_open_array(&json, NULL);
	json_double(&json, NULL, 0.1 + 0.2);
	json_float(&json, NULL, 0.1F);
	json_double(&json, NULL, -0.0);
	json_double(&json, NULL, NAN);
	json_double(&json, NULL, -INFINITY);
	json_signed(&json, NULL, INT64_MIN);
	json_unsigned(&json, NULL, UINT64_MAX);
	json_close_array(&json);
	assert_holds(
		&out,
		"[0.30000000000000004,0.1,-0.0,\"NaN\",\"-Infinity\",-9223372036854775808,18446744073709551615]");
}

TEST(sizes_and_durations)
{
	static const char *const wrong[] = {
		"", "5", "s", "-1s", "1 s", "1e3s", "99999999999999999999s", "9999999999999d"
	};
	uint64_t value;

	assert_true(number_parse_duration("1.5s", &value) && value == 1500 * MILLISECOND);
	assert_true(number_parse_duration("0.001MS", &value) && value == MICROSECOND);
	assert_true(number_parse_size("64m", &value) && value == 64 * MIB);
	assert_false(number_parse_size("64mb!", &value));
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_false(number_parse_duration(wrong[i], &value));
}

TEST(timestamps_are_utc)
{
	struct buffer out = { 0 };

	clock_add_timestamp(&out, UINT64_C(1798191005120000417));
	assert_holds(&out, "2026-12-25T09:30:05.120000417Z");
}

TEST(globs)
{
	assert_true(text_matches("CHECK*", "checkout__entry"));
	assert_true(text_matches("*o?t*", "checkout"));
	assert_false(text_matches("check", "checkout"));
	assert_false(text_matches("*a*a*a*a*a*a*a*a*a*a*a*b",
				  "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"));
}

TEST(errors_underline_by_character)
{
	struct buffer out = { 0 };
	struct error error;

	error_describe(&error, "wrong");
	error_underline(&error, "first\né\tbad end\nlast", 9, 3);
	error_render(&error, &out);
	assert_holds(&out, "tracenote: wrong\n    é bad end\n      ^~~\n");
}

TEST(a_cursor_never_reads_past_its_end)
{
	struct buffer out = { 0 };

	wire_add_number(&out, UINT64_MAX);
	wire_add_string(&out, "text");
	for (size_t length = 0; length <= out.length; length++) {
		struct cursor cursor = cursor_over(out.data, length);
		const uint64_t number = cursor_number(&cursor);

		cursor_bytes(&cursor);
		assert_int_equal(cursor.failed, length < out.length);
		assert_true(number == UINT64_MAX || length < VARINT_MAX_SIZE);
	}
	buffer_free(&out);
}

TEST(a_number_takes_a_byte_for_every_seven_bits)
{
	for (unsigned int bits = 1; bits <= 64; bits++) {
		const uint64_t top = UINT64_C(1) << (bits - 1);
		const uint64_t numbers[] = { top, top | (top - 1),
					     top | (0x9e3779b97f4a7c15 & (top - 1)) };

		for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++) {
			char bytes[VARINT_MAX_SIZE];
			struct cursor stored =
				cursor_over(bytes, varint_store(bytes, numbers[i]) - bytes);

			assert_int_equal(cursor_left(&stored), (bits + 6) / 7);
			assert_int_equal(cursor_number(&stored), numbers[i]);
		}
	}
}

TEST(the_heap_gives_the_earliest)
{
	stream_heap heap = { 0 };
	uint64_t seed = 1, last = 0;
	size_t given = 0;

	for (int i = 0; i < 100; i++)
		heap_add(&heap, random_below(&seed, 1000), NULL);
	for (; heap.count; given++) {
		uint64_t second = UINT64_MAX;

		assert_true(heap.items[0].time >= last);
		last = heap.items[0].time;
		for (size_t i = 1; i < heap.count; i++)
			second = heap.items[i].time < second ? heap.items[i].time : second;
		assert_int_equal(heap_second_time(&heap), second);
		if (given < 1000)
			heap_update_first(&heap, last + random_below(&seed, 1000));
		else
			heap_remove_first(&heap);
	}
	assert_int_equal(given, 1100);
	vector_free(&heap);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_stays_text_on_a_terminal),
		cmocka_unit_test(text_stays_text_in_json),
		cmocka_unit_test(a_byte_is_escaped_alike_wherever_it_stands),
		cmocka_unit_test(numbers_of_every_length_are_written_whole),
		cmocka_unit_test(json_numbers_read_back_the_same),
		cmocka_unit_test(sizes_and_durations),
		cmocka_unit_test(timestamps_are_utc),
		cmocka_unit_test(globs),
		cmocka_unit_test(errors_underline_by_character),
		cmocka_unit_test(a_cursor_never_reads_past_its_end),
		cmocka_unit_test(a_number_takes_a_byte_for_every_seven_bits),
		cmocka_unit_test(the_heap_gives_the_earliest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
