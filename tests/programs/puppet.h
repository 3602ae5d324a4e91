/*
 * A program that does what its standard input says, and answers each line with one of its own, so
 * that a test always knows what has happened. It first prints its pid.
 */
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tracenote.h>
#include <unistd.h>

#define MAX_THREADS 16
#define PAGE 4096

/* Each program that includes this adds commands of its own here. */
static long run_own_command(const char *name, char *rest);
static long run_command(char *line);

static long number_from(char **rest)
{
	return *rest ? strtol(strsep(rest, " "), NULL, 0) : 0;
}

/* The names are in the order of the ids that the option tests use. */
static void hit(const char *id)
{
	static atomic_int serial;
	const int n = ++serial;

	if (!strcmp(id, "net.0"))
		TN_POINT(ENTRY, net, call, 1, "", "open %d", n);
	if (!strcmp(id, "net.1"))
		TN_POINT(EXIT, net, call, 1, "", "done %d", n);
	if (!strcmp(id, "net.2"))
		TN_POINT(EVENT, net, read, 3, "io", "read %d", n);
	if (!strcmp(id, "net.3"))
		TN_POINT(EXCEPTION, net, timeout, 0, "", "timeout %d", n);
	if (!strcmp(id, "net.4"))
		TN_POINT(EXCEPTION_EXIT, net, tunnel, 2, "", "failed %d", n);
	if (!strcmp(id, "net.5"))
		TN_POINT(EVENT, net, write, 6, "io", "write %d", n);
	if (!strcmp(id, "db.0"))
		TN_ENTRY(db, query, "query %d", n);
	if (!strcmp(id, "db.1"))
		TN_EXIT(db, query, "rows %d", n);
	if (!strcmp(id, "db.2"))
		TN_POINT(EVENT, db, sync, 5, "io", "sync %d", n);
}

static long hit_each(char *rest)
{
	for (const char *id; (id = strsep(&rest, " "));)
		hit(id);
	return 0;
}

/* ---- Load ---- */

static struct flooder {
	pthread_t thread;
	long limit; /* or negative, to go on until stopped, with a second tracepoint too */
	long done;
} flooders[MAX_THREADS];
static int flooder_count;
static atomic_bool flood_stops;

static void *flood(void *context)
{
	struct flooder *self = context;
	const int number = (int)(self - flooders);
	long i = 0;

	for (; i != self->limit && !flood_stops; i++) {
		TN_EVENT(load, tick, "%d %ld %ld", number, i, i * 3);
		if (self->limit < 0)
			TN_EVENT(load, tock, "%ld", i);
	}
	self->done = i;
	return NULL;
}

static long start_flood(long threads, long limit)
{
	flood_stops = false;
	for (flooder_count = 0; flooder_count < threads; flooder_count++) {
		flooders[flooder_count].limit = limit;
		pthread_create(&flooders[flooder_count].thread, NULL, flood,
			       &flooders[flooder_count]);
	}
	return 0;
}

static long join_flood(void)
{
	long total = 0;

	for (int i = 0; i < flooder_count; i++) {
		pthread_join(flooders[i].thread, NULL);
		total += flooders[i].done;
	}
	return total;
}

static long flood_here(long count)
{
	flood_stops = false;
	flooders[0].limit = count;
	flood(&flooders[0]);
	return count;
}

static void hit_in_handler(int signal_number)
{
	TN_EVENT(load, signal, "%d", signal_number);
}

/* ---- Strings ---- */

/* Alone on its page, which nothing in the program reads. */
static const char untouched[64 * PAGE] __attribute__((aligned(PAGE))) = {
	[32 * PAGE] = 'c',
	'o',
	'l',
	'd',
};

static long hit_odd_strings(void)
{
	char *pages =
		mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *const guard = pages + 2 * PAGE;
	const char *volatile null = NULL;

	memset(pages, 'x', 2 * PAGE);
	munmap(guard, PAGE);
	madvise((void *)untouched, sizeof(untouched), MADV_DONTNEED);
	TN_EVENT(text, four, "%s|%s|%s|%s", null, "", guard, untouched + 32 * PAGE);
	TN_EVENT(text, bounded, "%.*s|%.2s|%.*s", 3, guard - 3, guard - 2, 0, guard);
	TN_EVENT(text, one, "%s", guard - 4);
	pages[PAGE + 2] = '\0';
	TN_EVENT(text, one, "%s", pages + PAGE - 3);
	guard[-1] = '\0';
	TN_EVENT(text, one, "%s", guard - 3);
	return 0;
}

/* String i is its length of the i-th letter, in small letters but for the last. */
static long hit_twelve_strings(char *rest)
{
	static __thread char s[12][5000];

	for (int i = 0; i < 12; i++) {
		const long length = number_from(&rest);

		memset(s[i], 'a' + i, length);
		s[i][length] = '\0';
		if (length)
			s[i][length - 1] = (char)('A' + i);
	}
	TN_EVENT(text, twelve, "%s %s %s %s %s %s %s %s %s %s %s %s", s[0], s[1], s[2], s[3], s[4],
		 s[5], s[6], s[7], s[8], s[9], s[10], s[11]);
	return 0;
}

static const char *from_hex(char *text)
{
	size_t length = 0;

	for (; text[2 * length]; length++)
		text[length] = (char)strtol((char[]){ text[2 * length], text[2 * length + 1], 0 },
					    NULL, 16);
	text[length] = '\0';
	return text;
}

/* ---- Threads and processes ---- */

static struct worker {
	pthread_t thread;
	sem_t start, finish;
	char *line;
	long answer;
} workers[MAX_THREADS];

static void *work(void *context)
{
	struct worker *self = context;
	char name[16];

	snprintf(name, sizeof(name), "worker-%d", (unsigned char)(self - workers));
	pthread_setname_np(pthread_self(), name);
	for (;;) {
		while (sem_wait(&self->start))
			continue;
		self->answer = run_command(self->line);
		sem_post(&self->finish);
	}
	return NULL;
}

static long run_on_worker(char *rest)
{
	struct worker *worker = &workers[number_from(&rest)];

	if (!worker->thread)
		pthread_create(&worker->thread, NULL, work, worker);
	worker->line = rest;
	sem_post(&worker->start);
	while (sem_wait(&worker->finish))
		continue;
	return worker->answer;
}

static void *run_copy(void *line)
{
	char *copy = strdup(line);

	run_command(copy);
	free(copy);
	return NULL;
}

/* Runs the command on that many new threads, `width` of them at a time. */
static long run_on_new_threads(char *rest)
{
	const long count = number_from(&rest), width = number_from(&rest);
	pthread_t threads[MAX_THREADS];

	for (long done = 0; done < count; done += width) {
		for (long i = 0; i < width; i++)
			pthread_create(&threads[i], NULL, run_copy, rest);
		for (long i = 0; i < width; i++)
			pthread_join(threads[i], NULL);
	}
	return count;
}

/* Gives the child's pid, or with `answers` its answer. */
static long run_in_child(char *rest, bool waits, bool answers)
{
	long *answer = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const pid_t child = fork();
	long result;

	if (child == 0) {
		*answer = run_command(rest);
		_exit(0);
	}
	if (waits)
		waitpid(child, NULL, 0);
	result = answers ? *answer : child;
	munmap(answer, PAGE);
	return result;
}

static long execute(char *rest)
{
	char *words[16] = { 0 };

	for (int i = 0; i < 15 && rest; i++)
		words[i] = strsep(&rest, " ");
	return words[0] ? execv(words[0], words) : -1;
}

static long run_each(char *rest)
{
	long answer = 0;

	for (char *line; (line = strsep(&rest, ";"));)
		answer = run_command(line);
	return answer;
}

static void *serve(void *first_answer)
{
	char *line = NULL;
	size_t size = 0;

	printf("%ld\n", (long)first_answer);
	for (fflush(stdout); getline(&line, &size, stdin) > 0; fflush(stdout)) {
		line[strcspn(line, "\n")] = '\0';
		printf("%ld\n", run_command(line));
	}
	exit(0);
}

/* Maps a library's code and calls a function that needs nothing else. Takes PATH OFFSET VALUE. */
static long call_by_hand(char *rest)
{
	const int fd = open(strsep(&rest, " "), O_RDONLY);
	const long offset = number_from(&rest), size = lseek(fd, 0, SEEK_END);
	char *code = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	const long answer = ((int (*)(int))(code + offset))((int)number_from(&rest));

	close(fd);
	return munmap(code, size) ? -1 : answer;
}

static long run_process_command(const char *name, char *rest)
{
	static void *plugin;
	pthread_t successor;
	sigset_t all;

	if (!strcmp(name, "on"))
		return run_on_worker(rest);
	if (!strcmp(name, "threads"))
		return run_on_new_threads(rest);
	if (!strcmp(name, "fork") || !strcmp(name, "spawn") || !strcmp(name, "ask-child"))
		return run_in_child(rest, *name != 's', *name == 'a');
	if (!strcmp(name, "exec"))
		return execute(rest);
	if (!strcmp(name, "each"))
		return run_each(rest);
	if (!strcmp(name, "leader-exit") && pthread_create(&successor, NULL, serve, NULL) == 0)
		pthread_exit(NULL);
	if (!strcmp(name, "dlopen"))
		return (plugin = dlopen(rest, RTLD_NOW)) ? 0 : -1;
	if (!strcmp(name, "dlclose"))
		return plugin ? dlclose(plugin) : -1;
	if (!strcmp(name, "plugin"))
		return ((int (*)(int))dlsym(plugin, "plugin_work"))((int)number_from(&rest));
	if (!strcmp(name, "by-hand"))
		return call_by_hand(rest);
	if (!strcmp(name, "block-signals"))
		return sigfillset(&all) || pthread_sigmask(SIG_BLOCK, &all, NULL);
	if (!strcmp(name, "pause"))
		return pause();
	if (!strcmp(name, "raise"))
		return raise((int)number_from(&rest));
	if (!strcmp(name, "exit"))
		exit((int)number_from(&rest));
	return run_own_command(name, rest);
}

static long run_command(char *line)
{
	const char *name = strsep(&line, " ");
	char *rest = line ? line : (char[]){ "" };

	if (!strcmp(name, "hit"))
		return hit_each(rest);
	if (!strcmp(name, "tick"))
		return flood_here(number_from(&rest));
	if (!strcmp(name, "flood") || !strcmp(name, "spin")) {
		const long threads = number_from(&rest);

		return *name == 's' ? start_flood(threads, -1)
				    : start_flood(threads, number_from(&rest)) + join_flood();
	}
	if (!strcmp(name, "stop")) {
		flood_stops = true;
		return join_flood();
	}
	if (!strcmp(name, "odd-strings"))
		return hit_odd_strings();
	if (!strcmp(name, "twelve"))
		return hit_twelve_strings(rest);
	if (!strcmp(name, "say")) {
		TN_EVENT(text, one, "%s", from_hex(rest));
		return 0;
	}
	if (!strcmp(name, "rename"))
		return pthread_setname_np(pthread_self(), from_hex(rest));
	/* The one place where time passing is the point: it makes a span slow. */
	if (!strcmp(name, "take-ms"))
		return usleep(1000 * number_from(&rest));
	/* A digit each for net.read, db.sync and load.tick. */
	if (!strcmp(name, "enabled"))
		return 100 * TN_ENABLED(net, read) + 10 * TN_ENABLED(db, sync) +
		       TN_ENABLED(load, tick);
	if (!strcmp(name, "tid"))
		return gettid();
	if (!strcmp(name, "uid"))
		return getuid();
	if (!strcmp(name, "nice"))
		return getpriority(PRIO_PROCESS, 0);
	return run_process_command(name, rest);
}

/* With an argument, it runs that one command and exits. */
static int puppet_main(int argc, char **argv)
{
	struct rlimit core_limit;

	/* Only the soft limit, so that a test can raise it again. */
	getrlimit(RLIMIT_CORE, &core_limit);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, core_limit.rlim_max });
	signal(SIGUSR1, hit_in_handler);
	if (argc > 1)
		return (int)run_command(argv[1]);
	serve((void *)(long)getpid());
	return 0;
}
