/* Two calls of one function overlap, on two stacks. The first to begin is the first to end. */
#include <stdlib.h>
#include <ucontext.h>

static ucontext_t contexts[2];

__attribute__((noinline)) void step(int own);

void step(int own)
{
	swapcontext(&contexts[own], &contexts[!own]);
}

static void run_other(void)
{
	step(1);
	exit(0);
}

int main(void)
{
	static char stack[1 << 18];

	getcontext(&contexts[1]);
	contexts[1].uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&contexts[1], run_other, 0);
	step(0);
	setcontext(&contexts[1]);
	return 1;
}
