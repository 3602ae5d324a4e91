/* Spans whose nesting and lengths are known. The first argument picks what it does. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <tracenote.h>
#include <unistd.h>

#define START 1000000000000
#define OPEN(at, name, ...) TN_ENTRY_AT(START + (at), CLOCK_MONOTONIC, job, name, __VA_ARGS__)
#define CLOSE(at, name) TN_EXIT_AT(START + (at), CLOCK_MONOTONIC, job, name, "")

static void recurse(int depth, int deepest)
{
	OPEN(depth, walk, "depth %d", depth);
	if (depth < deepest)
		recurse(depth + 1, deepest);
	CLOSE(2 * deepest + 1 - depth, walk);
}

static void nest(void)
{
	char name[16] = "first";

	CLOSE(0, task);
	OPEN(0, task, "%s of %d", name, 2);
	strcpy(name, "second");
	OPEN(10, step, "%s", name);
	strcpy(name, "changed");
	CLOSE(30, step);
	OPEN(40, step, "%s", name);
	CLOSE(100, task);
	CLOSE(110, step);
	/* Another site of the same span, whose arguments are of other kinds. */
	OPEN(200, task, "%.1f %s", 1.5, name);
	CLOSE(150, task);
	recurse(0, 2);
}

static uint64_t now_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void take_time(void)
{
	for (int ms = 0; ms <= 20; ms += 20) {
		TN_SCOPE(job, nap, "%d ms", ms);
		usleep(1000 * ms);
	}
	TN_ENTRY(job, doomed, "");
	TN_EXCEPTION_EXIT(job, doomed, "");
	TN_ENTRY_AT(now_on(CLOCK_REALTIME) - 50000000000, CLOCK_REALTIME, job, queued, "");
	TN_EXIT(job, queued, "");
}

static void *leave_open(void *unused)
{
	OPEN(0, task, "%s of %d", "abandoned", 0);
	return unused;
}

static void *close_only(void *unused)
{
	CLOSE(5, task);
	return unused;
}

static void end_threads(int count)
{
	pthread_t thread;

	for (int i = 0; i < 2 * count; i++) {
		pthread_create(&thread, NULL, i % 2 ? close_only : leave_open, NULL);
		pthread_join(thread, NULL);
	}
	recurse(0, 0);
}

/* The child and the new program each meet the exit of a span that is not theirs. */
static void change_process(char *self)
{
	OPEN(0, task, "%s of %d", "parent", 1);
	if (fork() == 0) {
		CLOSE(5, task);
		recurse(0, 0);
		_exit(0);
	}
	wait(NULL);
	execl(self, self, "nest", NULL);
}

/* Each line is `open TIME`, `close TIME` or `load PATH`, and is answered. */
static void serve(void)
{
	const char *name = "served";
	char verb[8], rest[256];

	while (puts("ready") >= 0 && !fflush(stdout) && scanf("%7s %255s", verb, rest) == 2) {
		if (!strcmp(verb, "open"))
			OPEN(strtol(rest, NULL, 10), step, "%s", name);
		else if (!strcmp(verb, "close"))
			CLOSE(strtol(rest, NULL, 10), step);
		else
			dlopen(rest, RTLD_NOW);
	}
}

/* A letter at each nanosecond: a capital opens one of three spans, and a small one closes it. */
static void spell(const char *letters)
{
	for (int at = 0; letters[at]; at++) {
		if (letters[at] == 'A')
			OPEN(at, a, "%d", at);
		if (letters[at] == 'B')
			OPEN(at, b, "%d", at);
		if (letters[at] == 'C')
			OPEN(at, c, "%d", at);
		if (letters[at] == 'a')
			CLOSE(at, a);
		if (letters[at] == 'b')
			CLOSE(at, b);
		if (letters[at] == 'c')
			CLOSE(at, c);
	}
}

int main(int count, char **arguments)
{
	const char *mode = count > 1 ? arguments[1] : "nest";
	const int number = count > 2 ? (int)strtol(arguments[2], NULL, 10) : 0;

	if (!strcmp(mode, "nest"))
		nest();
	if (!strcmp(mode, "time"))
		take_time();
	if (!strcmp(mode, "deep"))
		recurse(0, number - 1);
	if (!strcmp(mode, "threads"))
		end_threads(number);
	if (!strcmp(mode, "processes"))
		change_process(arguments[0]);
	if (!strcmp(mode, "spell") && count > 2)
		spell(arguments[2]);
	if (!strcmp(mode, "serve"))
		serve();
	return 0;
}
