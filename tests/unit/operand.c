/* Evaluates each architecture's operands against the same made-up registers, on any host. */
#include <elf.h>

#include "unit.h"

#define SITE 0x1000
#define BIAS 0x500000
#define TABLE 0x4000

/* A register holds R(its place in struct pt_regs). */
#define R(number) (0x1100000000 * ((number) + 1ULL) + 0x80000100ULL + (number))
#define RBP R(4)
#define RAX R(10)
#define RSI R(13)
#define RDI R(14)
#define RSP R(19)

struct sample {
	const char *text;
	enum operand_form form;
	int size; /* negative for a signed one */
	uint64_t sum;
};

static bool find_symbol(void *symbols, const char *name, uint64_t *address)
{
	(void)symbols;
	*address = TABLE;
	return strcmp(name, "table") == 0 || strcmp(name, "_ZL5count.0") == 0;
}

static size_t parse(uint16_t machine, const char *text, struct operand *operands)
{
	const struct operand_context context = { machine, SITE, find_symbol, NULL };

	return operands_parse(text, &context, operands);
}

static uint64_t read_register(uint16_t machine, uint8_t number)
{
	if (number == (machine == EM_X86_64 ? REGISTER_X86_IP : REGISTER_ARM64_PC))
		return BIAS + SITE;
	return number == REGISTER_NONE ? 0 : R(number);
}

static uint64_t sum_of(uint16_t machine, const struct operand *operand)
{
	uint64_t index = read_register(machine, operand->index);

	if (operand->index_width != INDEX_64)
		index = integer_extend(index, 4, operand->index_width == INDEX_SIGNED_32);
	return (read_register(machine, operand->base) >> operand->base_shift) +
	       (index << operand->index_shift) + operand->displacement;
}

/* Each is parsed between two others, which it must leave alone. */
static void check(uint16_t machine, const struct sample *samples, size_t count)
{
	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		char *text = string_format("1@11 %s  2@22", sample->text);
		struct operand found[MAX_OPERANDS];

		if (parse(machine, text, found) != 3 || found[0].displacement != 11 ||
		    found[2].displacement != 22 || found[1].form != sample->form ||
		    (sample->form != OPERAND_UNREADABLE &&
		     (sum_of(machine, &found[1]) != sample->sum ||
		      (found[1].is_signed ? -found[1].size : found[1].size) != sample->size)))
			fail_msg("%s was misread", sample->text);
		free(text);
	}
}

static void check_unreadable(uint16_t machine, const char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		check(machine, &(struct sample){ texts[i], OPERAND_UNREADABLE }, 1);
}

TEST(x86_forms)
{
	static const struct sample samples[] = {
		{ "8@%rax", OPERAND_VALUE, 8, RAX },
		{ "-4@%r8d", OPERAND_VALUE, -4, R(9) },
		{ "2@%r15w", OPERAND_VALUE, 2, R(0) },
		{ "-1@%sil", OPERAND_VALUE, -1, RSI },
		{ "1@%ah", OPERAND_VALUE, 1, RAX >> 8 },
		{ "-8@%eax", OPERAND_VALUE, -4, RAX },
		{ "-1@$-5", OPERAND_VALUE, -1, -5 },
		{ "8@$18446744073709551615", OPERAND_VALUE, 8, UINT64_MAX },
		{ "8@$table+8", OPERAND_VALUE, 8, TABLE + 8 },
		{ "8@(%rsp)", OPERAND_MEMORY, 8, RSP },
		{ "1@-96(%rbp,%rax,8)", OPERAND_MEMORY, 1, RBP + RAX * 8 - 96 },
		{ "4@(%rdi, %rsi)", OPERAND_MEMORY, 4, RDI + RSI },
		{ "4@0x10(,%rax,2)", OPERAND_MEMORY, 4, RAX * 2 + 16 },
		{ "8@table(,%rax,8)", OPERAND_MEMORY, 8, TABLE + RAX * 8 },
		{ "4@table", OPERAND_MEMORY, 4, TABLE },
		{ "4@1048576", OPERAND_MEMORY, 4, 1048576 },
		{ "4@table+8(%rip)", OPERAND_MEMORY, 4, BIAS + TABLE + 8 },
		{ "4@8+table(%rip)", OPERAND_MEMORY, 4, BIAS + TABLE + 8 },
		{ "4@-4+_ZL5count.0(%rip)", OPERAND_MEMORY, 4, BIAS + TABLE - 4 },
		{ "8f@8(%rsp)", OPERAND_MEMORY, 8, RSP + 8 },
	};

	check(EM_X86_64, samples, ARRAY_SIZE(samples));
}

TEST(x86_forms_in_intel_syntax)
{
	static const struct sample samples[] = {
		{ "-4@edi", OPERAND_VALUE, -4, RDI },
		{ "-4@-7", OPERAND_VALUE, -4, -7 },
		{ "8@OFFSET FLAT:table+4", OPERAND_VALUE, 8, TABLE + 4 },
		{ "-4@DWORD PTR -20[rbp]", OPERAND_MEMORY, -4, RBP - 20 },
		{ "8@QWORD PTR [rdi-8+rsi*4]", OPERAND_MEMORY, 8, RDI + RSI * 4 - 8 },
		{ "8@qword ptr [rdi + 4*rsi - 8]", OPERAND_MEMORY, 8, RDI + RSI * 4 - 8 },
		{ "1@[rdi+rsi]", OPERAND_MEMORY, 1, RDI + RSI },
		{ "2@WORD PTR table[rip+8]", OPERAND_MEMORY, 2, BIAS + TABLE + 8 },
		{ "4@DWORD PTR table[0+rax*4]", OPERAND_MEMORY, 4, TABLE + RAX * 4 },
		{ "4@DWORD PTR table+4", OPERAND_MEMORY, 4, TABLE + 4 },
	};

	check(EM_X86_64, samples, ARRAY_SIZE(samples));
}

TEST(x86_operands_that_cannot_be_read)
{
	static const char *const texts[] = {
		"8@%xmm0",
		"8f@%st(1)",
		"4@%fs:table@tpoff",
		"8@%gs:40",
		"8@table@GOTPCREL(%rip)",
		"8@missing(%rip)",
		"8f@.LC0(%rip)",
		"8@16(%rip)",
		"4@table-table(%rip)",
		"24@(%rdi)",
		"16f@(%rdi)",
		"3@%rax",
		"0@%rax",
		"8@",
		"8@$",
		"8@%",
		"8@(%rax",
		"8@(%eax)",
		"8@(%rax,%rbx,3)",
		"8@(%rax,%rbx,4,1)",
		"8f@xmm0",
		"4@DWORD PTR fs:table@tpoff",
		"8@[rax-rbx]",
		"8@[rax+rbx+rcx]",
		"8@[rax",
	};

	check_unreadable(EM_X86_64, texts, ARRAY_SIZE(texts));
}

TEST(arm64_forms)
{
	static const struct sample samples[] = {
		{ "8@x0", OPERAND_VALUE, 8, R(0) },
		{ "-4@x30", OPERAND_VALUE, -4, R(30) },
		{ "8@w7", OPERAND_VALUE, 4, R(7) },
		{ "8@sp", OPERAND_VALUE, 8, R(31) },
		{ "4@wzr", OPERAND_VALUE, 4, 0 },
		{ "-2@-5", OPERAND_VALUE, -2, -5 },
		{ "4@#0x10", OPERAND_VALUE, 4, 16 },
		{ "8@[x8]", OPERAND_MEMORY, 8, R(8) },
		{ "8@[sp, 112]", OPERAND_MEMORY, 8, R(31) + 112 },
		{ "-4@[x29, #-20]", OPERAND_MEMORY, -4, R(29) - 20 },
		{ "1@[x0, x1]", OPERAND_MEMORY, 1, R(0) + R(1) },
		{ "8@[x0, x1, lsl 3]", OPERAND_MEMORY, 8, R(0) + R(1) * 8 },
		{ "4@[x0, w1, uxtw #2]", OPERAND_MEMORY, 4, R(0) + 0x80000101ULL * 4 },
		{ "1@[x0, w1, sxtw]", OPERAND_MEMORY, 1, R(0) + 0xffffffff80000101 },
		{ "4@[x0, #:lo12:table+4]", OPERAND_MEMORY, 4, BIAS + TABLE + 4 },
	};
	static const char *const unreadable[] = {
		"8f@d0",
		"8@v31",
		"8@x31",
		"8@[x0, #:lo12:.LANCHOR0]",
		"8@[x0, #:got_lo12:table]",
		"8@[x0, 8]!",
		"8@[x0], 8",
		"8@[x0, x1, ror 1]",
		"8@[x0",
		"8@[]",
		"8f@1.0e+0",
		"24@[x0]",
	};

	check(EM_AARCH64, samples, ARRAY_SIZE(samples));
	check_unreadable(EM_AARCH64, unreadable, ARRAY_SIZE(unreadable));
}

TEST(old_notes_have_no_sizes)
{
	struct operand found[MAX_OPERANDS];

	assert_int_equal(parse(EM_AARCH64, "x1 [sp, 8] 5", found), 3);
	assert_int_equal(sum_of(EM_AARCH64, &found[1]), R(31) + 8);
	assert_int_equal(found[1].size, 8);
	assert_int_equal(parse(EM_X86_64, "  ", found), 0);
	assert_int_equal(parse(EM_X86_64, "$1 $2 $3 $4 $5 $6 $7 $8 $9 $10 $11 $12 $13", found), 12);
}

/* The BPF program is given these numbers, whatever the note says. */
TEST(any_text_gives_operands_in_range)
{
	static const char *const pieces[] = {
		" ",     "8@",    "-4@",   "4f@",    "@",  "(",  ")", "[",
		"]",     ",",     "+",     "-",      "*",  "$",  "#", "%rax",
		"%rip",  "%ah",   "rsi",   "x1",     "w2", "sp", "8", "99999999999999999999",
		"table", " PTR ", "lsl 3", ":lo12:",
	};
	uint64_t seed = 1;

	for (int round = 0; round < 50000; round++) {
		struct operand found[MAX_OPERANDS];
		struct buffer text = { 0 };
		size_t count;

		for (size_t left = random_below(&seed, 12); left; left--)
			buffer_add_string(&text, pieces[random_below(&seed, ARRAY_SIZE(pieces))]);
		count = parse(round % 2 ? EM_X86_64 : EM_AARCH64, buffer_string(&text), found);
		for (const struct operand *each = found; each < found + count; each++) {
			assert_true(each->size <= 8 && __builtin_popcount(each->size) == 1);
			assert_true(each->base <= REGISTER_NONE && each->index <= REGISTER_NONE);
			assert_true(each->index_shift <= 4);
		}
		buffer_free(&text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_forms),
		cmocka_unit_test(x86_forms_in_intel_syntax),
		cmocka_unit_test(x86_operands_that_cannot_be_read),
		cmocka_unit_test(arm64_forms),
		cmocka_unit_test(old_notes_have_no_sizes),
		cmocka_unit_test(any_text_gives_operands_in_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
