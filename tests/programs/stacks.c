/* The puppet, with hits on stacks other than a thread's own. */
#include <sys/time.h>
#include <ucontext.h>

#include "puppet.h"

#define STACK_SIZE 65536
#define TIMER_MICROSECONDS 50

static volatile long hits_left;

/* With much readable memory above it, as a block in a large heap has. */
static stack_t make_stack(void)
{
	const size_t size = (size_t)64 * STACK_SIZE;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	return (stack_t){ .ss_sp = memory, .ss_size = STACK_SIZE };
}

__attribute__((noinline)) static void step(void)
{
	TN_EVENT(stacks, step, "%ld", hits_left);
	hits_left--;
}

static void in_coroutine(void)
{
	while (hits_left)
		step();
}

static long run_coroutine(stack_t stack)
{
	static ucontext_t scheduler, coroutine;

	getcontext(&coroutine);
	coroutine.uc_stack = stack;
	coroutine.uc_link = &scheduler;
	makecontext(&coroutine, in_coroutine, 0);
	return swapcontext(&scheduler, &coroutine);
}

static void in_handler(int signal_number)
{
	if (signal_number && hits_left)
		step();
	__asm__ __volatile__(""); /* so that the call is no tail call */
}

static long run_timer(void)
{
	const struct timeval period = { 0, TIMER_MICROSECONDS };
	const stack_t stack = make_stack();

	sigaltstack(&stack, NULL);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = in_handler, .sa_flags = SA_ONSTACK },
		  NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
	while (hits_left)
		continue;
	return setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
}

__attribute__((noinline)) static void in_scope(void)
{
	TN_SCOPE(stacks, scope, "");
	hits_left = 0;
}

static long run_own_command(const char *name, char *rest)
{
	/* This is below the main thread's pointer, as the first stacks from mmap can be. */
	static __thread char near_thread_pointer[7 * STACK_SIZE / 4];
	static stack_t in_heap;

	in_heap = in_heap.ss_sp ? in_heap : make_stack();
	hits_left = number_from(&rest);
	if (!strcmp(name, "near"))
		return run_coroutine(
			(stack_t){ .ss_sp = near_thread_pointer, .ss_size = STACK_SIZE / 4 });
	if (!strcmp(name, "coroutine"))
		return run_coroutine(in_heap);
	if (!strcmp(name, "timer"))
		return run_timer();
	in_scope();
	return hits_left;
}

int main(int argc, char **argv)
{
	return puppet_main(argc, argv);
}
