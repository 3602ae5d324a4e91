/*
 * Acts out the steps of tests/span_cases.txt. Each line of input is THREAD VERB NUMBER SERIAL:
 *
 *	p N	fires the Nth probe, with SERIAL as its argument
 *	f N	calls f at level N of the stack, and likewise g
 *	r N	returns from the call at level N
 *	b 0	suspends and resumes the thread
 *
 * A thread is named by its number, and stays until the end. An empty line is answered with one.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <tracenote/runtime.h>
#include <ucontext.h>

#define MAX_THREADS 1024
#define LEVELS 4
#define STACK_SIZE (64 << 10)

/* Each level has a stack of its own, so that a call can be left, or returned from, at any time. */
struct worker {
	sem_t has_step;
	ucontext_t own;
	ucontext_t calls[LEVELS];
	char stacks[LEVELS][STACK_SIZE];
};

static struct {
	unsigned int thread;
	char verb;
	unsigned int number;
	int serial;
} step;
static sem_t is_done;
static struct worker *workers[MAX_THREADS];

#define PROBE(index, provider)                                  \
	case index:                                             \
		DTRACE_PROBE1(provider, p##index, step.serial); \
		break

/* A template file says what each one is. */
static void fire(void)
{
	switch (step.number) {
		PROBE(0, lib);
		PROBE(1, lib);
		PROBE(2, app);
		PROBE(3, app);
		PROBE(4, app);
		PROBE(5, app);
		PROBE(6, app);
		PROBE(7, app);
		PROBE(8, app);
		PROBE(9, app);
		PROBE(10, app);
		PROBE(11, app);
		PROBE(12, app);
		PROBE(13, app);
		PROBE(14, app);
		PROBE(15, app);
		PROBE(16, app);
		PROBE(17, app);
	default:
		abort();
	}
}

static void wait_to_return(char function)
{
	struct worker *worker = workers[step.thread];

	if (step.verb != function || swapcontext(&worker->calls[step.number], &worker->own))
		abort();
}

/* The empty asm keeps the call before it from being a tail call, which would end the span. */
static __attribute__((noinline)) void f(void)
{
	wait_to_return('f');
	__asm__ volatile("");
}

static __attribute__((noinline)) void g(void)
{
	wait_to_return('g');
	__asm__ volatile("");
}

static void prepare_call(struct worker *worker, ucontext_t *call)
{
	getcontext(call);
	call->uc_stack.ss_sp = worker->stacks[LEVELS - 1 - step.number];
	call->uc_stack.ss_size = STACK_SIZE;
	call->uc_link = &worker->own;
	makecontext(call, step.verb == 'f' ? f : g, 0);
}

static void take_step(struct worker *worker)
{
	if (step.verb == 'p') {
		fire();
	} else if (step.verb == 'b') {
		tn_suspend_this();
		tn_resume_this();
	} else {
		if (step.verb != 'r')
			prepare_call(worker, &worker->calls[step.number]);
		swapcontext(&worker->own, &worker->calls[step.number]);
	}
}

static void *work(void *worker)
{
	char name[16];

	snprintf(name, sizeof(name), "%u", step.thread);
	prctl(PR_SET_NAME, name);
	for (;; sem_post(&is_done)) {
		while (sem_wait(&((struct worker *)worker)->has_step))
			;
		take_step(worker);
	}
	return NULL;
}

static struct worker *worker_of(unsigned int thread)
{
	pthread_t unused;

	if (thread >= MAX_THREADS)
		abort();
	if (workers[thread])
		return workers[thread];
	workers[thread] = calloc(1, sizeof(struct worker));
	if (!workers[thread] || sem_init(&workers[thread]->has_step, 0, 0) ||
	    pthread_create(&unused, NULL, work, workers[thread]))
		abort();
	return workers[thread];
}

int main(void)
{
	char line[64] = "";

	sem_init(&is_done, 0, 0);
	do {
		// NOLINTNEXTLINE(cert-err34-c)
		if (sscanf(line, "%u %c %u %d", &step.thread, &step.verb, &step.number,
			   &step.serial) != 4) {
			puts("");
			fflush(stdout);
			continue;
		}
		sem_post(&worker_of(step.thread)->has_step);
		while (sem_wait(&is_done))
			;
	} while (fgets(line, sizeof(line), stdin));
	return 0;
}
