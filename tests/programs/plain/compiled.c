/* Whatever operands a compiler chooses for <sys/sdt.h>. It prints what each probe is given. */
#include <stdio.h>
#include <sys/sdt.h>

#define SHOW(value)                                      \
	do {                                             \
		STAP_PROBE2(compiled, value, value, -7); \
		printf("%.17g\n", (double)(value));      \
	} while (0)

struct totals {
	long count;
	short balance;
	double mean;
} totals = { 5, -300, 0.125 };

__thread int own = -11;
static __thread short owns[4] __attribute__((aligned(64))) = { 12, -13, 14, -15 };

int table[] = { 10, -20, 30, -40 };

__attribute__((noinline)) static void show(const int *numbers, long index, signed char small,
					   unsigned short medium)
{
	volatile int local = -9;

	SHOW(small);
	SHOW(medium);
	SHOW(*numbers);
	SHOW(numbers[index]);
	SHOW(numbers[index - 1]);
	SHOW(table[index]);
	SHOW(totals.count);
	SHOW(totals.balance);
	SHOW(totals.mean);
	SHOW(local);
	SHOW(own);
	SHOW(owns[1]);
	SHOW(owns[index]);
}

int main(int argument_count, char **arguments)
{
	owns[argument_count - 1]++;
	show(table + argument_count, argument_count + 1, (signed char)-argument_count,
	     (unsigned short)(65000 + !*arguments));
	return 0;
}
