/*
 * Makes spans on command, on any of a few threads. A line is steps with ; between them, and is
 * answered with the time at which each ended. A step is a thread's number, a verb, and a number or
 * a word.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <tracenote/runtime.h>
#include <unistd.h>

#include "culprits.h"

#define THREADS 3

struct step {
	char verb[16];
	char word[256];
	unsigned long long id;
};

struct worker {
	sem_t has_step;
	struct step step;
};

static struct worker workers[THREADS];
static sem_t is_done;
static pthread_mutex_t stock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t waiter;

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void serve(struct worker *worker);

/* These two go on taking steps inside the block, until `leave`. */
static void enter_scope(struct worker *worker, unsigned long long id)
{
	TN_ASYNC_SCOPE(web, request, id);
	sem_post(&is_done);
	serve(worker);
}

static void enter_child(struct worker *worker)
{
	TN_SCOPE(db, query, "%s", worker->step.word);
	sem_post(&is_done);
	serve(worker);
}

static void make_many(const struct step *step)
{
	for (unsigned long long id = 1; id <= step->id; id++) {
		char name[32];

		if (!strcmp(step->verb, "entries") || !strcmp(step->verb, "requests"))
			TN_ASYNC_ENTRY(web, request, id, "GET %s", "/many");
		if (!strcmp(step->verb, "exits") || !strcmp(step->verb, "requests"))
			TN_ASYNC_EXIT(web, request, id, "status %d", 200);
		if (!strcmp(step->verb, "noise"))
			TN_EVENT(web, noise, "%llu", id);
		if (!strcmp(step->verb, "names")) {
			snprintf(name, sizeof(name), "task%llu", id);
			tn_task_start(name, NULL);
			tn_task_stop(name, NULL);
		}
	}
}

static void use_library(const struct step *step)
{
	if (!strcmp(step->verb, "tn_entry"))
		tn_async_entry("job", step->id);
	else if (!strcmp(step->verb, "tn_exit"))
		tn_async_exit(NULL, step->id);
	else if (!strcmp(step->verb, "tn_fail"))
		tn_async_exception_exit("job", step->id);
	else if (!strcmp(step->verb, "tn_scope"))
		tn_async_scope_entry(step->id);
	else if (!strcmp(step->verb, "tn_leave"))
		tn_async_scope_exit(step->id);
	else
		make_many(step);
}

static void take_time(const struct step *step)
{
	const long long end = now() + (long long)step->id * 1000000;

	if (!strcmp(step->verb, "sleep") || !strcmp(step->verb, "hold")) {
		usleep(step->id * 1000);
	} else if (!strcmp(step->verb, "spin")) {
		while (now() < end)
			continue;
	} else if (!strcmp(step->verb, "wait")) {
		waiter = gettid();
		pthread_mutex_lock(&stock);
		pthread_mutex_unlock(&stock);
	} else {
		use_library(step);
	}
}

static void take_step(struct worker *worker, const struct step *step)
{
	const unsigned long long id = step->id;
	const char *sql = step->word;

	if (!strcmp(step->verb, "entry"))
		TN_ASYNC_ENTRY(web, request, id, "GET /%s", step->word);
	else if (!strcmp(step->verb, "exit"))
		TN_ASYNC_EXIT(web, request, id, "status %d", 200);
	else if (!strcmp(step->verb, "fail"))
		TN_ASYNC_EXCEPTION_EXIT(web, request, id, "status %d", 500);
	else if (!strcmp(step->verb, "call"))
		TN_ASYNC_ENTRY(web, call, &workers[id], "");
	else if (!strcmp(step->verb, "return"))
		TN_ASYNC_EXIT(web, call, &workers[id], "");
	else if (!strcmp(step->verb, "scope"))
		enter_scope(worker, id);
	else if (!strcmp(step->verb, "child"))
		enter_child(worker);
	else if (!strcmp(step->verb, "open"))
		TN_ENTRY(web, nested, "%llu", id);
	else if (!strcmp(step->verb, "close"))
		TN_EXIT(web, nested, "%llu", id);
	else if (!strcmp(step->verb, "tag"))
		TN_TAG(web, user, "%s", step->word);
	else if (!strcmp(step->verb, "traceparent"))
		TN_TAG(web, traceparent, "%s", step->word);
	else if (!strcmp(step->verb, "out"))
		TN_LINK_OUT(web, job, id);
	else if (!strcmp(step->verb, "in"))
		TN_LINK_IN(web, job, id);
	else if (!strcmp(step->verb, "login"))
		TN_EVENT(web, login, "%s on try %d", step->word, 3);
	else if (!strcmp(step->verb, "sql"))
		TN_EVENT(db, statement, "%s", sql);
	else if (!strcmp(step->verb, "depth"))
		TN_COUNTER(web, depth, id);
	else if (!strcmp(step->verb, "sent"))
		TN_COUNTER(web, sent, id);
	else if (!strcmp(step->verb, "set"))
		printf("%d ", tn_set(step->word));
	else if (!strcmp(step->verb, "quit"))
		exit((int)id);
	else
		take_time(step);
}

TN_COUNTER_DEFINE(web, sent, "bytes", 1024, TN_COUNTER_INCREMENTAL);

/* `hold` answers once it has the lock, and keeps that for some milliseconds of a `wait`. */
static void serve(struct worker *worker)
{
	for (;;) {
		struct step step;
		int holds;

		sem_wait(&worker->has_step);
		step = worker->step;
		if (!strcmp(step.verb, "leave"))
			return;
		holds = !strcmp(step.verb, "hold");
		if (holds) {
			pthread_mutex_lock(&stock);
			sem_post(&is_done);
			while (!waiter)
				sched_yield();
			wait_until_in_futex(waiter);
		}
		take_step(worker, &step);
		if (holds)
			pthread_mutex_unlock(&stock);
		else
			sem_post(&is_done);
	}
}

static void *work(void *worker)
{
	serve(worker);
	return NULL;
}

int main(void)
{
	char line[4096];

	for (int i = 0; i < THREADS; i++) {
		pthread_t thread;

		pthread_create(&thread, NULL, work, &workers[i]);
		pthread_setname_np(thread, (const char *[]){ "loop", "worker1", "worker2" }[i]);
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("%d\n", getpid());
	while (fgets(line, sizeof(line), stdin)) {
		for (char *rest = line, *text; (text = strsep(&rest, ";"));) {
			struct worker *worker = &workers[strtol(text, &text, 10) % THREADS];

			worker->step = (struct step){ 0 };
			sscanf(text, "%15s %255[^\n]", worker->step.verb, worker->step.word);
			worker->step.id = strtoull(worker->step.word, NULL, 10);
			sem_post(&worker->has_step);
			sem_wait(&is_done);
			printf("%lld ", now());
		}
		puts("");
	}
	return 0;
}
