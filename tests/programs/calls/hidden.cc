// Functions with returns that no direct jump reaches.
#include <cstdio>
#include <cstdlib>

extern "C" __attribute__((noinline)) int choose(int number)
{
	switch (number) {
	case 0:
		return puts("none") + 1;
	case 1:
		return printf("%d\n", number) * 3;
	case 2:
		return putchar('2') - 5;
	case 3:
		return printf("%x\n", number) ^ 9;
	case 4:
		return atoi("4") + puts("four");
	case 5:
		return fflush(stdout) + 7;
	default:
		return -1;
	}
}

static __attribute__((noinline)) void fail_if(bool fails)
{
	if (fails)
		throw 1;
}

// Its constant looks like a return.
extern "C" __attribute__((noinline)) unsigned int recovers(bool fails)
{
	unsigned int constant;

	try {
		fail_if(fails);
	} catch (int) {
		return puts("caught");
	}
#ifdef __x86_64__
	asm volatile("jmp 2f\n1: .long 0xc3505050\n2: mov 1b(%%rip), %0" : "=r"(constant));
#else
	asm volatile("b 2f\n1: .word 0xd65f03c0\n2: ldr %w0, 1b" : "=r"(constant));
#endif
	return constant;
}

int main(int count, char **)
{
	for (int i = 0; i < 7 + count; i++)
		printf("%d\n", choose(i));
	for (int i = 0; i <= count; i++)
		printf("%x\n", recovers(i));
}
