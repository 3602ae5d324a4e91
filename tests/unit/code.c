/* Machine code, the names of functions, and the options that choose them. */
#include <fcntl.h>
#include <unistd.h>

#include "disasm/function.h"
#include "disasm/instruction.h"
#include "dwarf/unwind.h"
#include "elf/demangle.h"
#include "options/methods.h"
#include "options/options.h"
#include "unit.h"

#define AT 0x1000

struct decoding {
	enum flow flow;
	bool takes_probe;
	uint64_t target;
};

static void assert_decoded(const struct instruction *instruction, struct decoding expected)
{
	assert_int_equal(instruction->flow, expected.flow);
	assert_int_equal(instruction->takes_probe, expected.takes_probe);
	assert_int_equal(instruction->target, expected.target);
}

static struct instruction x86(const char *bytes, size_t size)
{
	struct instruction instruction;

	assert_true(instruction_decode_x86((const uint8_t *)bytes, size, AT, &instruction));
	assert_int_equal(instruction.size, size);
	return instruction;
}

static struct instruction arm64(uint32_t word)
{
	struct instruction instruction;

	assert_true(instruction_decode_arm64((const uint8_t *)&word, 4, AT, &instruction));
	return instruction;
}

#define BYTES(literal) literal, sizeof(literal) - 1

TEST(x86_flow_is_decoded)
{
	static const struct {
		const char *bytes;
		size_t size;
		struct decoding expected;
	} cases[] = {
		{ BYTES("\x55"), { FLOW_NEXT, true } },                       /* push %rbp */
		{ BYTES("\xc3"), { FLOW_LEAVE, true } },                      /* ret */
		{ BYTES("\xf3\xc3"), { FLOW_LEAVE, true } },                  /* repz ret */
		{ BYTES("\xcb"), { FLOW_LEAVE, false } },                     /* lret */
		{ BYTES("\xeb\xfe"), { FLOW_JUMP, true, AT } },               /* jmp . */
		{ BYTES("\xe8\x10\0\0\0"), { FLOW_CALL, true, AT + 21 } },    /* call */
		{ BYTES("\x0f\x84\1\0\0\0"), { FLOW_BRANCH, true, AT + 7 } }, /* je */
		{ BYTES("\xff\xe0"), { FLOW_COMPUTED, true } },               /* jmp *%rax */
		{ BYTES("\x3e\xff\xe0"), { FLOW_SWITCH, false } },           /* notrack jmp *%rax */
		{ BYTES("\xff\x25\0\0\0\0"), { FLOW_LEAVE, true } },         /* jmp *0(%rip) */
		{ BYTES("\x0f\x0b"), { FLOW_STOP, false } },                 /* ud2 */
		{ BYTES("\xf0\xff\x07"), { FLOW_NEXT, false } },             /* lock incl (%rdi) */
		{ BYTES("\xf3\xaa"), { FLOW_NEXT, false } },                 /* rep stosb */
		{ BYTES("\x0f\x1f\x44\0\0"), { FLOW_NEXT, false } },         /* nopl */
		{ BYTES("\x62\xe2\x7d\x28\x7a\xc6"), { FLOW_NEXT, false } }, /* vpbroadcastb */
	};
	struct instruction instruction;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		instruction = x86(cases[i].bytes, cases[i].size);
		assert_decoded(&instruction, cases[i].expected);
	}
	instruction = x86(BYTES("\x42\xff\x64\xcb\xf0")); /* jmp *-16(%rbx,%r9,8) */
	assert_int_equal(instruction.operand.form, OPERAND_MEMORY);
	assert_int_equal(instruction.operand.base, 5);
	assert_int_equal(instruction.operand.index, 8);
	assert_int_equal(instruction.operand.index_shift, 3);
	assert_int_equal(instruction.operand.displacement, -16);
	assert_false(instruction_decode_x86((const uint8_t *)"\xe9\0", 2, AT, &instruction));
}

TEST(arm64_flow_is_decoded)
{
	static const struct {
		uint32_t word;
		struct decoding expected;
	} cases[] = {
		{ 0xa9bf7bfd, { FLOW_NEXT, true } },           /* stp x29, x30, [sp, -16]! */
		{ 0xd65f03c0, { FLOW_LEAVE, true } },          /* ret */
		{ 0xd65f0bff, { FLOW_LEAVE, false } },         /* retaa */
		{ 0x17ffffff, { FLOW_JUMP, true, AT - 4 } },   /* b */
		{ 0x94000002, { FLOW_CALL, true, AT + 8 } },   /* bl */
		{ 0xd63f0020, { FLOW_CALL, true } },           /* blr x1 */
		{ 0xd61f0200, { FLOW_COMPUTED, true } },       /* br x16 */
		{ 0x54ffffe1, { FLOW_BRANCH, true, AT - 4 } }, /* b.ne */
		{ 0x34000043, { FLOW_BRANCH, true, AT + 8 } }, /* cbz w3 */
		{ 0xd4207d00, { FLOW_STOP, false } },          /* brk */
		{ 0xd503233f, { FLOW_NEXT, false } },          /* paciasp */
		{ 0x885f7c01, { FLOW_NEXT, false } },          /* ldxr w1, [x0] */
	};
	struct instruction instruction;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		instruction = arm64(cases[i].word);
		assert_decoded(&instruction, cases[i].expected);
		assert_int_equal(instruction.is_exclusive, cases[i].word == 0x885f7c01);
	}
	instruction = arm64(0xb70fffe2); /* tbnz x2, 33 */
	assert_decoded(&instruction, (struct decoding){ FLOW_BRANCH, true, AT - 4 });
	assert_int_equal(instruction.test, GUARD_NOT_ZERO);
	assert_int_equal(instruction.bits, UINT64_C(1) << 33);
	assert_int_equal(instruction.operand.base, 2);
}

/* After comparing two bytes, each condition must say what C says of them. */
TEST(conditions_agree_with_comparisons)
{
	for (unsigned int pair = 0; pair < 65536; pair += 7) {
		const uint8_t a = pair >> 8, b = pair, difference = a - b;
		const bool zero = !difference, sign = difference >> 7, borrow = a < b;
		const bool overflow = (int8_t)a - (int8_t)b != (int8_t)difference;
		const bool less = (int8_t)a < (int8_t)b, parity = !__builtin_parity(difference);
		const bool x86_holds[] = { overflow, a < b,  a == b, a <= b,
					   sign,     parity, less,   less || a == b };
		const bool arm64_holds[] = { a == b, a >= b, sign,           overflow,
					     a > b,  !less,  !less && a != b };
		const int x86_flags = overflow << 4 | sign << 3 | zero << 2 | parity << 1 | borrow;
		const int arm64_flags = sign << 3 | zero << 2 | !borrow << 1 | overflow;

		for (unsigned int code = 0; code < 2 * ARRAY_SIZE(x86_holds); code++)
			assert_int_equal(
				x86((char[]){ (char)(0x70 | code), 0 }, 2).bits >> x86_flags & 1,
				x86_holds[code / 2] ^ (code & 1));
		for (unsigned int code = 0; code < 2 * ARRAY_SIZE(arm64_holds); code++)
			assert_int_equal(arm64(0x54000000 | code).bits >> arm64_flags & 1,
					 arm64_holds[code / 2] ^ (code & 1));
	}
}

TEST(names_are_as_people_write_them)
{
	static const char *const cases[][2] = {
		{ "main", "main" },
		{ "parse.isra.0.constprop.12", "parse" },
		{ "parse.part.0", "parse" },
		{ "parse.lto_priv.1", "parse" },
		{ "main.part.Add", "main.part.Add" },
		{ "_RNvCs1234_4shop4work.llvm.77", "shop::work" },
		{ "_ZN4shop4Cart3addEiPKc.isra.0", "shop::Cart::add(int, char const*)" },
		{ "_Z5twiceIlET_S0_", "twice<long>(long)" },
		{ "_ZN4shop4work17h0123456789abcdefE", "shop::work" },
		{ "_Znonsense", "_Znonsense" },
		{ "_Z4dispIJicEEvDpRKT_", "disp<int, char>(int const&, char const&)" },
		/* Each parameter is twice as long as the last. */
		{ "_Z1f1AI1BS0_ES_IS1_S1_ES_IS2_S2_ES_IS3_S3_ES_IS4_S4_ES_IS5_S5_ES_IS6_S6_ES_IS7_S7_E",
		  "f" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *name = demangle_function(cases[i][0]);

		assert_string_equal(name, cases[i][1]);
		free(name);
	}
}

static char *pack_of_doubling_type(int levels)
{
	struct buffer symbol = { 0 };

	buffer_add_string(&symbol, "_Z1fDp1AI");
	for (int level = 1; level <= levels; level++)
		buffer_add_string(&symbol, level < levels ? "S_I" : "1B");
	for (int level = 0; level < levels; level++)
		buffer_printf(&symbol, "S%c_E", level < 10 ? '0' + level : 'A' + level - 10);
	return buffer_string(&symbol);
}

/* libiberty walks all of it before it prints any. */
TEST(a_name_that_takes_hours_is_given_up_on)
{
	char *quick = pack_of_doubling_type(14), *slow = pack_of_doubling_type(36);
	char *name = demangle_function(quick), text[MAX_FUNCTION_NAME];

	assert_string_equal(name, "f");
	assert_int_equal(demangle_type(slow + strlen("_Z1f"), text, sizeof(text)), 0);
	string_replace(&name, demangle_function(quick));
	assert_string_equal(name, quick);
	assert_int_equal(demangle_type("i", text, sizeof(text)), strlen("int"));
	free(name);
	free(slow);
	free(quick);
}

TEST(patterns_choose_functions)
{
	static const struct {
		const char *options;
		const char *path;
		const char *name;
		bool is_wanted;
	} cases[] = {
		{ "methods=Parse", "/bin/shop", "parse", true },
		{ "methods=parse", "/bin/shop", "parse.part.0", true },
		{ "methods=parse", "/bin/shop", "parser", false },
		{ "methods=parse(),methods=!parse()", "/bin/shop", "parse", true },
		{ "methods=parse(),methods=!parse", "/bin/shop", "parse", false },
		{ "methods=Sum::operator()()", "/bin/shop", "Sum::operator()(int)", true },
		{ "methods=libc/*", "/lib/libc.so.6", "malloc@GLIBC_2.2.5", false },
		{ "methods=malloc@GLIBC_2.2.5", "/lib/libc.so.6", "malloc@GLIBC_2.2.5", true },
		{ "methods={*,!p*}", "/bin/shop", "parse", false },
		{ "methods=*,methods=!{a,parse}", "/bin/shop", "parse", false },
		{ "methods=parse,none=all", "/bin/shop", "parse", true },
		{ "methods=parse,none", "/bin/shop", "parse", false },
		{ "methods=Cart::name", "/bin/shop", "Cart::name[abi:cxx11](void (*)(int)) const",
		  true },
		{ "methods=*Cart*", "/bin/shop", "pay(Cart&)", false },
		{ "methods=*(Cart&)", "/bin/shop", "pay(Cart&)", true },
		{ "methods=*::pay", "/bin/shop", "(anonymous namespace)::pay(int)", true },
		{ "methods=Sum::operator()", "/bin/shop", "Sum::operator()(int)", true },
		{ "methods=Sum::operator/", "/bin/shop", "Sum::operator/(int)", true },
		{ "methods=shop/Sum::operator/", "/bin/shop", "Sum::operator/(int)", true },
		{ "methods=libz/*", "/lib/libz.so.1.2 (deleted)", "deflate", true },
		{ "methods=libz/*", "/lib/libzstd.so.1", "deflate", false },
		{ "methods=mall*", "/lib/libc.so.6", "malloc", false },
		{ "methods=mall*", "/bin/ld", "malloc", true },
		{ "methods=libc/mall*", "/lib/libc.so.6", "malloc", true },
		{ "methods=malloc", "/lib/libc.so.6", "malloc", true },
		{ "methods={malloc,!m*}", "/lib/libc.so.6", "malloc", false },
		{ "trigger=method{parse,,snap}", "/bin/shop", "parse", true },
		{ "trigger={method{parse,resume,snap},!method{parse}}", "/bin/shop", "parse",
		  false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct settings *settings = settings_new();
		struct error error;

		assert_int_equal(settings_apply(settings,
						&(struct option_request){ cases[i].options },
						&(struct option_effects){ 0 }, &error),
				 0);
		if ((bool)settings_want_function(settings, cases[i].path, cases[i].name) !=
		    cases[i].is_wanted)
			fail_msg("%s on %s", cases[i].options, cases[i].name);
		settings_free(settings);
	}
}

/* This program's own code, as whichever compiler and options made it. */
TEST(real_functions_have_an_entry_and_a_way_to_their_caller)
{
	const int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct code_files files = { 0 };
	struct code_file *code = code_file_open(&files, fd, "self", NULL);
	size_t count = 0;

	vector_for_each(each, elf_file_functions(&code->elf)) {
		const struct symbol *function = *each;
		function_probe_vector probes = { 0 };

		if (strcmp(function->name, "settings_apply") != 0 &&
		    strcmp(function->name, "function_find_probes") != 0)
			continue;
		assert_null(function_find_probes(code, function, &probes));
		assert_in_range(probes.count, 2, 32);
		vector_for_each(probe, &probes) {
			assert_int_equal(probe->is_exit, probe != probes.items);
			assert_int_not_equal(code_file_caller_rule(code, probe->address).base,
					     CALLER_UNKNOWN);
		}
		vector_free(&probes);
		count++;
	}
	assert_int_equal(count, 2);
	code_file_close(code);
	code_files_free(&files);
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_flow_is_decoded),
		cmocka_unit_test(arm64_flow_is_decoded),
		cmocka_unit_test(conditions_agree_with_comparisons),
		cmocka_unit_test(names_are_as_people_write_them),
		cmocka_unit_test(a_name_that_takes_hours_is_given_up_on),
		cmocka_unit_test(patterns_choose_functions),
		cmocka_unit_test(real_functions_have_an_entry_and_a_way_to_their_caller),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
