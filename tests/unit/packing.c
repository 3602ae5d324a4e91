/* The fast path from a hit to its payload gives what the general one does, or declines the hit. */
#include "capture/packing.h"
#include "unit.h"

#define CASES 20000

/* A site, and what the BPF program sent for one hit of it. */
struct sample {
	struct site site;
	struct argument arguments[WIRE_MAX_ARGUMENTS];
	struct operand operands[WIRE_MAX_ARGUMENTS];
	struct buffer body;
	bool is_ordinary;
};

static void add_argument(struct sample *sample, size_t index, uint64_t *seed)
{
	static const uint8_t kinds[] = {
		CLASS_SIGNED + 1,   CLASS_SIGNED + 4,  CLASS_SIGNED + 8, CLASS_UNSIGNED + 2,
		CLASS_UNSIGNED + 8, CLASS_POINTER + 8, CLASS_BOOL + 1,   CLASS_FLOAT + 4,
		CLASS_FLOAT + 8,    CLASS_STRING + 8,
	};
	const uint8_t kind = kinds[random_below(seed, ARRAY_SIZE(kinds))];
	const uint64_t word = random_next(seed) >> random_below(seed, 64);
	const bool follows = !random_below(seed, 50);

	sample->arguments[index] =
		(struct argument){ .kind = kind, .operand = index, .follows = follows };
	/* A template file can give a number another size and sign than its operand has. */
	sample->operands[index] = (struct operand){
		.size = kind_is_integer(kind) ? 1U << random_below(seed, 4) : kind_size(kind),
		.is_signed = random_below(seed, 2),
	};
	buffer_add(&sample->body, &word, sizeof(word));
	sample->is_ordinary &= !follows && kind != CLASS_FLOAT + 4;
}

static void add_string(struct sample *sample, uint64_t *seed)
{
	const size_t status = random_below(seed, 10) ? STRING_OK : random_below(seed, 4);

	buffer_fill(&sample->body, 'x', random_below(seed, 300));
	buffer_add_char(&sample->body, '\0');
	buffer_add_char(&sample->body, (char)status);
	sample->is_ordinary &= status == STRING_OK;
}

static void make_sample(struct sample *sample, uint64_t *seed)
{
	const size_t count = 1 + random_below(seed, WIRE_MAX_ARGUMENTS);

	*sample = (struct sample){ .site = { .arguments = sample->arguments,
					     .argument_count = count,
					     .operands = sample->operands,
					     .operand_count = count },
				   .is_ordinary = true };
	for (size_t i = 0; i < count; i++)
		add_argument(sample, i, seed);
	for (size_t i = 0; i < count; i++) {
		if (kind_class(sample->arguments[i].kind) == CLASS_STRING)
			add_string(sample, seed);
	}
	if (!random_below(seed, 10)) {
		sample->body.length = random_below(seed, sample->body.length);
		sample->is_ordinary = false;
	}
}

TEST(both_paths_give_the_same_payload)
{
	static char fast[MAX_PAYLOAD_SIZE], general[MAX_PAYLOAD_SIZE];
	uint64_t seed = 1;
	size_t compared = 0;

	for (int i = 0; i < CASES; i++) {
		struct packing packing;
		struct sample sample;
		size_t size;

		make_sample(&sample, &seed);
		packing = packing_for_site(&sample.site);
		size = packing_apply(&packing, sample.body.data, sample.body.length, fast);
		assert_int_equal(size > 0, sample.is_ordinary);
		if (size) {
			assert_int_equal(size,
					 packing_apply_general(&sample.site, 0, sample.body.data,
							       sample.body.length, general));
			assert_memory_equal(fast, general, size);
			compared++;
		}
		buffer_free(&sample.body);
	}
	assert_in_range(compared, CASES / 4, CASES * 3 / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(both_paths_give_the_same_payload) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
