/*
 * Makes spans, tags, links and counters as it is told: a command a line, each answered with a line.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <tracenote/runtime.h>
#include <unistd.h>

#define MAX_WORDS 8

TN_COUNTER_DEFINE(app, sent, "bytes", 1024, TN_COUNTER_INCREMENTAL);
TN_COUNTER_DEFINE(app, heat, "celsius", 1, 0);

static uint64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static __attribute__((noinline)) void fetch(int key, unsigned int microseconds)
{
	TN_SCOPE(db, fetch, "key %d", key);
	TN_ALLOC(db, row, 100);
	usleep(microseconds);
}

static __attribute__((noinline)) void descend(int depth)
{
	TN_SCOPE(app, descend, "%d", depth);
	TN_ALLOC(app, frame, 8);
	usleep(200);
	if (depth > 1)
		descend(depth - 1);
}

static void *consume(void *name)
{
	pthread_setname_np(pthread_self(), name);
	TN_SCOPE(app, consume, "");
	TN_LINK_IN(app, job, 2);
	fetch(9, 100);
	return NULL;
}

static void serve(int id)
{
	const char *user = id == 2 ? "grace" : "ada";

	TN_ENTRY(app, request, "request %d for %s", id, user);
	TN_TAG(app, size, "%d", 10 * id);
	TN_TAG(app, route, "/%s/%d", user, id);
	TN_ALLOC(app, buffer, 1000 * id);
	fetch(1, 2000);                   /* the first call */
	fetch(2, id == 2 ? 30000 : 1000); /* the second call */
	TN_EVENT(app, cached, "hit %d of %.1f", id, 2.5);
	TN_LINK_OUT(app, job, id);
	TN_COUNTER(app, sent, id + 1);
	if (id == 3)
		TN_EXCEPTION_EXIT(app, request, "code %d", 500);
	else
		TN_EXIT(app, request, "");
}

/* The tests know this one's every count. */
static void known(void)
{
	pthread_t thread;

	TN_ALLOC(app, early, 7);
	for (int id = 1; id <= 3; id++)
		serve(id);
	descend(3);
	pthread_create(&thread, NULL, consume, "consumer");
	pthread_join(thread, NULL);
	if (!fork()) {
		consume("child");
		_exit(0);
	}
	wait(NULL);
	TN_COUNTER(app, narrow, INT32_MIN);
	TN_COUNTER(app, wide, -(INT64_C(1) << 40));
	TN_COUNTER(app, single, 0.5F);
	TN_COUNTER(app, heat, 21.25);
}

/* Each of PerfMark's marks, and each type of counter. */
static void library(void)
{
	const uint64_t start = now(CLOCK_MONOTONIC);
	struct tn_counter *counter = tn_counter_new("queue", "count", 2, TN_COUNTER_INCREMENTAL);
	int64_t link;

	tn_task_start("rpc", &(struct tn_mark){ "call", "peer", 7 });
	tn_tag_int("attempt", 1);
	tn_tag_int("attempt", 1);
	tn_tag_int("attempt", 2);
	tn_tag_int2("range", 3, -4);
	tn_tag_string("who", "ada");
	link = tn_link_out();
	tn_event("plain", NULL);
	tn_event("sent", &(struct tn_mark){ .sub_name = "header" });
	tn_event("tagged", &(struct tn_mark){ .tag_name = "t", .tag_id = 0 });
	tn_event("named", &(struct tn_mark){ .tag_name = "t", .tag_id = TN_NO_TAG_ID });
	tn_event("numbered", &(struct tn_mark){ .tag_name = "", .tag_id = 5, .at_ns = start });
	tn_task_stop("never compared",
		     &(struct tn_mark){ .tag_name = "done", .tag_id = TN_NO_TAG_ID });
	tn_task_start("reply", NULL);
	tn_link_in(link);
	tn_link_in(TN_NO_LINK);
	tn_tag("", 9);
	tn_task_stop(NULL, NULL);
	tn_counter_emit(
		tn_counter_value_i32(tn_counter_timestamp(counter, start, CLOCK_MONOTONIC), 1));
	tn_counter_emit(tn_counter_value_i64(counter, INT64_C(1) << 33));
	tn_counter_emit(tn_counter_value_float(counter, 0.25F));
	tn_counter_emit(tn_counter_value_double(counter, 0.5));
	tn_counter_free(counter);
}

static void refusals(void)
{
	struct tn_counter *counter = tn_counter_new("c", NULL, 1, 0);

	printf("%d ", !tn_counter_new("", "", 1, 0) + !tn_counter_new("c", "", 0, 0) +
			      !tn_counter_new("c", "", 1, 2) + !tn_counter_new(NULL, "", 1, 0));
	printf("%d ", tn_counter_emit(tn_counter_value_i32(NULL, 1)));
	printf("%d ", tn_counter_emit(counter));
	printf("%d ", tn_counter_emit(tn_counter_timestamp(tn_counter_value_i32(counter, 1), 1,
							   CLOCK_THREAD_CPUTIME_ID)));
	printf("%d ", tn_counter_emit(counter));
	printf("%d ", tn_link_out() == TN_NO_LINK);
	tn_counter_free(counter);
}

/* A second ago on each clock, and then on one that has no place on a timeline. */
static void clocks(void)
{
	static const clockid_t all[] = { CLOCK_REALTIME,          CLOCK_REALTIME_COARSE,
					 CLOCK_MONOTONIC,         CLOCK_MONOTONIC_COARSE,
					 CLOCK_MONOTONIC_RAW,     CLOCK_BOOTTIME,
					 CLOCK_PROCESS_CPUTIME_ID };

	for (size_t i = 0; i < sizeof(all) / sizeof(*all); i++) {
		/* The coarse one, so that every clock's reading comes after it. */
		printf("%" PRIu64 " ", now(CLOCK_REALTIME_COARSE));
		TN_COUNTER_AT(now(all[i]) - 1000000000, all[i], app, clock, all[i]);
	}
}

/* Four records each. Only every `variety`th has the same name. */
static void flood(long count, long variety)
{
	char name[32];

	for (long i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "task %ld", i % variety);
		tn_task_start(name, NULL);
		TN_LINK_OUT(app, job, i);
		TN_LINK_IN(app, job, i ? i - 1 : i);
		tn_task_stop(NULL, NULL);
	}
}

static void count(const char *name, double value)
{
	struct tn_counter *counter = tn_counter_new(name, name, 1, 0);

	tn_counter_emit(tn_counter_value_double(counter, value));
	tn_counter_free(counter);
}

static int obey_library(const char *verb, char *const *words, int64_t first, int64_t second)
{
	if (strcmp(verb, "start") == 0)
		tn_task_start(words[1], &(struct tn_mark){ .at_ns = second });
	else if (strcmp(verb, "stop") == 0)
		tn_task_stop(words[1], &(struct tn_mark){ .at_ns = second });
	else if (strcmp(verb, "event") == 0)
		tn_event(words[1], NULL);
	else if (strcmp(verb, "tag") == 0)
		tn_tag_string(words[1], words[2]);
	else if (strcmp(verb, "count") == 0)
		count(words[1], strtod(words[2], NULL));
	else if (strcmp(verb, "out") == 0)
		printf("%" PRId64 " ", tn_link_out());
	else if (strcmp(verb, "in") == 0)
		tn_link_in(first);
	else if (strcmp(verb, "name") == 0)
		return pthread_setname_np(pthread_self(), words[1]);
	else if (strcmp(verb, "set") == 0)
		return tn_set(words[1]);
	else if (strcmp(verb, "pause") == 0)
		return tn_suspend() | tn_resume();
	else if (strcmp(verb, "pause_this") == 0)
		return tn_suspend_this() | tn_resume_this();
	else
		return -1;
	return 0;
}

static int obey(char *const *words)
{
	const int64_t first = strtoll(words[1], NULL, 10), second = strtoll(words[2], NULL, 10);
	const char *verb = words[0];

	if (strcmp(verb, "known") == 0)
		known();
	else if (strcmp(verb, "library") == 0)
		library();
	else if (strcmp(verb, "refusals") == 0)
		refusals();
	else if (strcmp(verb, "clocks") == 0)
		clocks();
	else if (strcmp(verb, "flood") == 0)
		flood(first, second);
	else if (strcmp(verb, "enter") == 0)
		TN_ENTRY(app, outer, "%" PRId64, first);
	else if (strcmp(verb, "leave") == 0)
		TN_EXIT(app, outer, "");
	else if (strcmp(verb, "allocate") == 0)
		TN_ALLOC(app, block, first);
	else if (strcmp(verb, "add") == 0)
		TN_COUNTER_AT(second, CLOCK_MONOTONIC, app, sent, first);
	else if (strcmp(verb, "send") == 0)
		TN_LINK_OUT(app, job, first);
	else if (strcmp(verb, "receive") == 0)
		TN_LINK_IN(app, job, first);
	else
		return obey_library(verb, words, first, second);
	return 0;
}

/* Words are split at tabs, or at spaces in a line that has none. */
int main(void)
{
	char *line = NULL;
	size_t size = 0;

	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("%d\n", getpid());
	while (getline(&line, &size, stdin) > 0) {
		const char *separators = strchr(line, '\t') ? "\t\n" : " \n";
		char *words[MAX_WORDS], *rest = line;

		for (size_t i = 0; i < MAX_WORDS; i++)
			words[i] = rest ? strsep(&rest, separators) : "";
		printf("%s\n", obey(words) ? "failed" : "ok");
	}
	free(line);
	return 0;
}
