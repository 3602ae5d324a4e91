/*
 * Plain USDT probes with every form of operand, and with faulty notes. Each line of input fires
 * them all, and is answered with the semaphores. A probe has the same values on each architecture.
 */
#include <stdint.h>
#include <stdio.h>

#include "plain/notes.h"

__attribute__((used)) int32_t table[4] = { 10, -20, 30, -40 };
__attribute__((used)) static int64_t hidden = -5000000000;
__attribute__((used)) double real = -2.5;
__attribute__((used)) float narrow = 0.75F;

SEMAPHORE(first);
SEMAPHORE(second);
SEMAPHORE(shared);

#define FORM(name, operands) SITE("forms", name, "0", operands)
#define PATTERN 0x8182838485868788
#define REAL_BITS 0xc004000000000000
#define NARROW_BITS 0x3f400000

/* clang-format off */
#ifdef __x86_64__
static void fire_forms(void)
{
	__asm__ __volatile__(
		FORM("unsigned", "1@%%al 2@%%ax 4@%%eax 8@%%rax")
		FORM("signed", "-1@%%al -2@%%ax -4@%%eax -8@%%rax")
		FORM("part_of_register", "-1@%%rax 2@%%rax 8@%%eax")
		FORM("unsized", "%%eax (%%rdi,%%rsi,2) $7")
		FORM("constants", "-1@$-5 1@$-5 -2@$65535 4@$0x10 -8@$-9223372036854775808 8@$-1")
		FORM("memory", "-4@(%%rdi) -2@(%%rdi) 1@(%%rdi) 4@4(%%rdi) -4@-4(%%rdi)")
		FORM("indexed", "-4@(%%rdi,%%rsi,4) -4@(%%rdi,%%rdx,4) -2@2(%%rdi,%%rsi)")
		FORM("symbols", "-4@table(%%rip) -4@table+4(%%rip) -4@8+table(%%rip) -8@hidden(%%rip)")
		FORM("floats", "8f@%%rbx 4f@%%ecx 8f@real(%%rip) 4f@narrow(%%rip)")
		FORM("unreadable", "8@%%xmm0 8@%%rsi 24@(%%rdi) -4@%%fs:x@tpoff 8@.LC0(%%rip) 8@(%%rsi) -8@%%rdx")
		FORM("x86_high_byte", "1@%%ah -1@%%ah")
		FORM("x86_intel", "-4@eax -4@DWORD PTR 4[rdi+rdx*4] -4@-7 -4@DWORD PTR table[rip+8]")
#ifndef __PIE__
		FORM("x86_absolute", "-4@table(,%%rsi,4) -4@table+4 8@$table+4 8@%%rdi")
#endif
		: : "a"(PATTERN), "D"(&table[1]), "S"(2L), "d"(-1L), "b"(REAL_BITS), "c"(NARROW_BITS)
		: "memory");
	/* As our own header has them, so that a recent kernel probes one byte further on. */
	__asm__ __volatile__(SITE("forms", "x86_long_nop", "0", "-4@table+4(%rip)")
			     ".byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0\n");
}

static void fire_registers(void)
{
	__asm__ __volatile__(
		"lea -128(%%rsp), %%rsp\npush %%rbp\npushq $15\npushq $16\n"
		".set number, 0\n"
		".irp name, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
		"mov $number, %%\\name\n.set number, number + 1\n.endr\n"
		FORM("registers", "8@%%rax 8@%%rbx 8@%%rcx 8@%%rdx 8@%%rsi 8@%%rdi 8@%%rbp 8@%%r8")
		FORM("registers", "8@%%r9 8@%%r10 8@%%r11 8@%%r12 8@%%r13 8@%%r14 8@%%r15 8@8(%%rsp) 8@(%%rsp)")
		"add $16, %%rsp\npop %%rbp\nlea 128(%%rsp), %%rsp\n"
		: : : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12",
		      "r13", "r14", "r15", "cc");
}

#define OTHER_INSTRUCTION "mov %rax, %rax\n"
#define UNSAFE_NOP "80: .byte 0x0f, 0x1f, 0x44, 0, 0\n" NOTE("notes", "five_byte_nop", "80b", "0", "0", "")
#define CONSTANT "-4@$"
#else
static void fire_forms(void)
{
	register uint64_t pattern __asm__("x0") = PATTERN;
	register const int32_t *middle __asm__("x1") = &table[1];
	register int64_t two __asm__("x2") = 2, minus_one __asm__("x3") = -1;
	register uint64_t real_bits __asm__("x4") = REAL_BITS, narrow_bits __asm__("x5") = NARROW_BITS;
	register uint64_t low_two __asm__("x6") = 0x7700000002, low_minus_one __asm__("x7") = 0x77ffffffff;

	__asm__ __volatile__(
		FORM("unsigned", "1@x0 2@x0 4@w0 8@x0")
		FORM("signed", "-1@x0 -2@w0 -4@x0 -8@x0")
		FORM("part_of_register", "-1@x0 2@x0 8@w0")
		FORM("unsized", "w0 [x1, x2, lsl 1] 7")
		FORM("constants", "-1@-5 1@-5 -2@65535 4@#0x10 -8@-9223372036854775808 8@-1")
		FORM("memory", "-4@[x1] -2@[x1] 1@[x1] 4@[x1, 4] -4@[x1, #-4]")
		FORM("indexed", "-4@[x1, w6, uxtw 2] -4@[x1, w7, sxtw #2] -2@[x1, x2, lsl 1]")
		FORM("symbols", "-4@[x9, #:lo12:table] -4@[x9, #:lo12:table+4] -4@[x9, :lo12:table+8] -8@[x9, :lo12:hidden]")
		FORM("floats", "8f@x4 4f@w5 8f@[x9, :lo12:real] 4f@[x9, :lo12:narrow]")
		FORM("unreadable", "8@v0 8@x2 24@[x1] 8f@d1 8@[x0, #:lo12:.LANCHOR0] 8@[x2] -8@x3")
		FORM("arm64_other", "8@xzr -1@[x1, x3]")
		: : "r"(pattern), "r"(middle), "r"(two), "r"(minus_one), "r"(real_bits),
		    "r"(narrow_bits), "r"(low_two), "r"(low_minus_one) : "memory");
}

static void fire_registers(void)
{
	__asm__ __volatile__(
		"mov x0, 16\nmov x1, 15\nstp x0, x1, [sp, -16]!\n"
		".set number, 0\n"
		".irp name, x0, x1, x2, x3, x7, x8, x9, x10, x15, x16, x17, x19, x20, x28, x30\n"
		"mov \\name, number\n.set number, number + 1\n.endr\n"
		FORM("registers", "8@x0 8@x1 8@x2 8@x3 8@x7 8@x8 8@x9 8@x10")
		FORM("registers", "8@x15 8@x16 8@x17 8@x19 8@x20 8@x28 8@x30 8@[sp, 8] 8@[sp]")
		"add sp, sp, 16\n"
		: : : "x0", "x1", "x2", "x3", "x7", "x8", "x9", "x10", "x15", "x16", "x17", "x19",
		      "x20", "x28", "x30");
}

#define OTHER_INSTRUCTION "mov x0, x0\n"
#define UNSAFE_NOP
#define CONSTANT "-4@"
#endif

static void fire_guarded(void)
{
	if (first)
		__asm__ __volatile__(SITE("guarded", "twice", "first", CONSTANT "1"));
	if (second)
		__asm__ __volatile__(SITE("guarded", "twice", "second", CONSTANT "2 " CONSTANT "3"));
	if (shared)
		__asm__ __volatile__(SITE("guarded", "left", "shared", "")
				     SITE("guarded", "right", "shared", ""));
}

/* The file has a base section. A note's base is 0, or says that the file has moved since. */
__asm__(".pushsection .stapsdt.base, \"a\", \"progbits\"\nbase: .zero 1\n.popsection");

static void fire_odd_notes(void)
{
	__asm__ __volatile__(
		"80: nop\n" NOTE("notes", "moved", "80b - 64", "base - 64", "shared - 64", CONSTANT "1")
		NOTE("notes", "discarded", "0", "0", "0", "")
		SITE("notes", "folded_a", "first", CONSTANT "2")
		NOTE("notes", "folded_b", "80b", "0", "second", CONSTANT "3")
		NOTE("notes", "folded_c", "80b", "0", "0", CONSTANT "4")
		SITE("notes", "read_only", "base", "")
		UNSAFE_NOP
		"80: " OTHER_INSTRUCTION NOTE("notes", "not_a_nop", "80b", "0", "0", ""));
}
/* clang-format on */

int main(void)
{
	char line[16];

	puts("ready");
	fflush(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		fire_forms();
		fire_registers();
		fire_guarded();
		fire_odd_notes();
		printf("%d %d %d\n", first, second, shared);
		fflush(stdout);
	}
	return 0;
}
