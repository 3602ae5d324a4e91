/* Answers each line, LOOP THREADS COUNT, with the nanoseconds of CPU time that one pass took. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <tracenote.h>

#define MAX_THREADS 256

struct run {
	char loop;
	long count;
	double nanoseconds;
	pthread_t thread;
};

static char customer[] = "a-customer-of-21-char";

static double cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *run_loop(void *context)
{
	struct run *run = context;
	const long count = run->count;
	const double start = cpu_time();

	if (run->loop == 'e') {
		for (long i = 0; i < count; i++)
			__asm__ __volatile__("");
	} else if (run->loop == 'i') {
		for (long i = 0; i < count; i++)
			TN_EVENT(bench, integers, "%ld %ld %ld", i, i & 7, i * 3);
	} else {
		for (long i = 0; i < count; i++)
			TN_EVENT(bench, string, "%ld %ld %s", i, i & 7, customer);
	}
	run->nanoseconds = (cpu_time() - start) / (double)count;
	return NULL;
}

int main(void)
{
	static struct run runs[MAX_THREADS];
	char line[128];

	for (puts("ready"); !fflush(stdout) && fgets(line, sizeof(line), stdin);) {
		char *rest = line + strcspn(line, " ");
		const long threads = strtol(rest, &rest, 10), count = strtol(rest, NULL, 10);
		double total = 0;

		if (threads < 1 || threads > MAX_THREADS)
			return EXIT_FAILURE;
		for (long i = 0; i < threads; i++) {
			runs[i] = (struct run){ line[0], count };
			pthread_create(&runs[i].thread, NULL, run_loop, &runs[i]);
		}
		for (long i = 0; i < threads; i++) {
			pthread_join(runs[i].thread, NULL);
			total += runs[i].nanoseconds;
		}
		printf("%f\n", total / (double)threads);
	}
	return EXIT_SUCCESS;
}
