#include <float.h>
#include <math.h>
#include <stdio.h>

#include "elf/spelling.h"
#include "template/format.h"
#include "unit.h"

#define PICK(seed, array) ((array)[random_below(seed, ARRAY_SIZE(array))])

static uint64_t random_integer(uint64_t *seed)
{
	static const uint64_t edges[] = { 0,        1,          -1,        127,       128,
					  255,      256,        32767,     32768,     INT32_MAX,
					  1U << 31, UINT32_MAX, INT64_MAX, 1ULL << 63 };

	return random_below(seed, 2) ? PICK(seed, edges)
				     : random_next(seed) >> random_below(seed, 64);
}

static double random_real(uint64_t *seed)
{
	static const double edges[] = { 0.0,      -0.0,      0.5,     1.5,     2.5,
					1e-5,     999999.5,  DBL_MAX, DBL_MIN, DBL_TRUE_MIN,
					INFINITY, -INFINITY, NAN,     -NAN };
	const struct value any = { .bits = random_next(seed) };

	return random_below(seed, 2)   ? PICK(seed, edges)
	       : random_below(seed, 2) ? any.real
				       : (double)(int32_t)any.bits / 1000;
}

/* A width or a precision. */
static void add_random_field(uint64_t *seed, struct buffer *text, const char *prefix)
{
	const size_t choice = random_below(seed, 5);

	if (choice == 0)
		buffer_printf(text, "%s*", prefix);
	else if (choice == 1)
		buffer_printf(text, "%s%zu", prefix, random_below(seed, 25) + !*prefix);
	else if (choice == 2)
		buffer_add_string(text, prefix);
}

static void make_random_template(uint64_t *seed, char letter, struct buffer *text)
{
	static const char *const lengths[] = { "", "", "hh", "h", "l", "ll", "j", "z", "t", "q" };

	buffer_add_string(text, "a%%b%");
	for (size_t flags = random_below(seed, 4); flags; flags--)
		buffer_add_char(text, "-+ #0'"[random_below(seed, 6)]);
	add_random_field(seed, text, "");
	add_random_field(seed, text, ".");
	if (strchr("diuoxX", letter))
		buffer_add_string(text, PICK(seed, lengths));
	else if (!strchr("csp", letter) && random_below(seed, 2))
		buffer_add_char(text, 'l');
	buffer_printf(text, "%c]%%%%", letter);
}

#define PRINT_WITH_STARS(last)                                                       \
	(stars == 0   ? snprintf(out, size, parsed->text, last)                      \
	 : stars == 1 ? snprintf(out, size, parsed->text, (int)values[0].bits, last) \
		      : snprintf(out, size, parsed->text, (int)values[0].bits,       \
				 (int)values[1].bits, last))

static int print_with_glibc(const struct parsed_template *parsed, const struct value *values,
			    char *out, size_t size)
{
	const size_t stars = parsed->argument_count - 1;
	const struct value *value = &values[stars];
	const uint8_t kind = parsed->kinds[stars];

	if (kind_class(kind) == CLASS_FLOAT)
		return PRINT_WITH_STARS(value->real);
	if (kind_class(kind) == CLASS_STRING)
		return PRINT_WITH_STARS(value->status == VALUE_NULL ? NULL : value->text);
	return kind_size(kind) == 8 ? PRINT_WITH_STARS(value->bits)
				    : PRINT_WITH_STARS((int)value->bits);
}

static struct value random_value(uint64_t *seed, uint8_t kind)
{
	static const char *const strings[] = { "", "a", "héllo wörld", "100%s",
					       "a string of more than twenty-five bytes" };
	struct value value = { .bits = random_integer(seed), .text = PICK(seed, strings) };

	value.length = strlen(value.text);
	if (kind_class(kind) == CLASS_FLOAT)
		value.real = random_real(seed);
	if (kind_class(kind) == CLASS_STRING && !random_below(seed, 5))
		value.status = VALUE_NULL;
	return value;
}

TEST(formats_as_glibc_does)
{
	struct buffer text = { 0 }, ours = { 0 };
	uint64_t seed = 20261225;

	for (int round = 0; round < 200000; round++) {
		struct parsed_template parsed;
		struct value values[3] = { 0 };
		char theirs[512];
		int length;

		text.length = ours.length = 0;
		make_random_template(&seed, "diuoxXcspfFeEgGaA"[random_below(&seed, 17)], &text);
		assert_null(template_parse(&parsed, buffer_string(&text)));
		for (size_t i = 0; i < parsed.argument_count; i++)
			values[i] = i + 1 < parsed.argument_count
					    ? (struct value){ .bits = random_below(&seed, 60) - 30 }
					    : random_value(&seed, parsed.kinds[i]);
		length = print_with_glibc(&parsed, values, theirs, sizeof(theirs));
		template_format(&parsed, values, &ours);
		if (ours.length != (size_t)length || memcmp(ours.data, theirs, length) != 0)
			fail_msg("%s gave %s, not %s", text.data, buffer_string(&ours), theirs);
	}
	buffer_free(&text);
	buffer_free(&ours);
}

static void assert_formats(const char *text, const struct value *values, const char *expected)
{
	struct parsed_template parsed;
	struct buffer out = { 0 };

	assert_null(template_parse(&parsed, text));
	template_format(&parsed, values, &out);
	assert_string_equal(buffer_string(&out), expected);
	buffer_free(&out);
}

TEST(shows_what_was_not_read)
{
	const struct value values[] = { { VALUE_UNREADABLE },
					{ VALUE_UNREADABLE },
					{ VALUE_CUT, .text = "ab", .length = 2 } };

	assert_formats("%d %s %6s", values, "(unreadable) (unreadable)  ab...");
	assert_formats("%d of %.*s, 5%%", NULL, "??? of ???, 5%");
}

TEST(a_huge_width_is_reduced)
{
	struct parsed_template parsed;
	struct buffer out = { 0 };

	assert_null(template_parse(&parsed, "%*d"));
	template_format(&parsed, (struct value[]){ { .bits = INT32_MIN }, { .bits = 1 } }, &out);
	assert_int_equal(out.length, TEMPLATE_MAX_WIDTH);
	buffer_free(&out);
}

TEST(refuses_with_the_reason)
{
	static const char *const cases[][2] = {
		{ "%n", "%n" },
		{ "%hhn", "%n" },
		{ "%m", "%m" },
		{ "%ls", "wide" },
		{ "%lc", "wide" },
		{ "%S", "wide" },
		{ "%Lf", "%L" },
		{ "%1$d", "numbered" },
		{ "%*2$d", "numbered" },
		{ "%.*2$d", "numbered" },
		{ "50%", "ends" },
		{ "%y", "unknown" },
		{ "%hf", "unknown" },
		{ "%5000d", "4096" },
		{ "%99999999999999999999d", "4096" },
		{ "%d%d%d%d%d%d%d%d%d%d%d%*d", "12" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct parsed_template parsed;
		const char *problem = template_parse(&parsed, cases[i][0]);

		if (!problem || !strstr(problem, cases[i][1]))
			fail_msg("%s gave %s", cases[i][0], problem);
	}
}

TEST(decodes_literals_as_the_compiler_does)
{
#define SPELT(...)                        \
	{                                 \
#__VA_ARGS__, __VA_ARGS__ \
	}
	static const char *const cases[][2] = {
		SPELT(""),
		SPELT("a"
		      "b"
		      u8"c"),
		SPELT("\a\b\f\n\r\t\v\e\\\"\'\?"),
		SPELT("\1\18\1234\x7f"
		      "f\xe9"),
		SPELT("\u00e9\u20ac\U0001F600"),
		{ "R\"x(a)\"b)x\" \"c\"", "a)\"bc" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *decoded = spelling_decode_literal(cases[i][0]);

		assert_string_equal(decoded, cases[i][1]);
		free(decoded);
	}
	assert_null(spelling_decode_literal("\"open"));
	assert_null(spelling_decode_literal("\"a\" name"));
	assert_null(spelling_decode_literal("R\"x(a)\""));
}

TEST(splits_arguments_as_the_preprocessor_does)
{
	static const char *const expected[] = { "\"a, \\\" b\"", "f(1, 2)", "','", "1'000", "x" };
	string_vector arguments = { 0 };

	spelling_split_arguments("\"a, \\\" b\", f(1, 2), ',' , 1'000,x", 6, &arguments);
	assert_int_equal(arguments.count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < arguments.count; i++)
		assert_string_equal(arguments.items[i], expected[i]);
	string_vector_free(&arguments);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(formats_as_glibc_does),
		cmocka_unit_test(shows_what_was_not_read),
		cmocka_unit_test(a_huge_width_is_reduced),
		cmocka_unit_test(refuses_with_the_reason),
		cmocka_unit_test(decodes_literals_as_the_compiler_does),
		cmocka_unit_test(splits_arguments_as_the_preprocessor_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
