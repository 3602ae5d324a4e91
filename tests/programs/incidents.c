/*
 * Plants incidents for `tracenote why`, each in a span of its own. A line of input is one or more
 * incidents with their amounts, mostly in ms: `lock 200; burn 50`. The answer has, for the span and
 * then for each incident, its length, its time on a CPU and its time on a run queue, in ns.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <tracenote.h>
#include <unistd.h>

#include "culprits.h"

/* So that each is a frame. The build also keeps calls at their ends from being jumps. */
#define FRAME __attribute__((noinline))
#define MILLISECOND 1000000L
#define MAX_STEPS 16

struct reading {
	int64_t time, running, runnable;
};

static pthread_mutex_t stock = PTHREAD_MUTEX_INITIALIZER, prices = PTHREAD_MUTEX_INITIALIZER;
static sem_t ready;
static int ends[2], statistics;
static long amount;
static pid_t main_tid;

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

static int64_t read_runnable(void)
{
	char text[128] = "";

	if (pread(statistics, text, sizeof(text) - 1, 0) <= 0)
		err(1, "schedstat");
	return strtoll(strchr(text, ' '), NULL, 10);
}

/* It is made again if the thread was preempted in the middle of it. */
static struct reading take_reading(void)
{
	struct reading reading;

	do {
		reading.runnable = read_runnable();
		reading.running = read_clock(CLOCK_THREAD_CPUTIME_ID);
		reading.time = read_clock(CLOCK_MONOTONIC);
	} while (read_runnable() != reading.runnable);
	return reading;
}

static FRAME void nap(long microseconds)
{
	struct timespec left = { microseconds / 1000000, microseconds % 1000000 * 1000 };

	while (nanosleep(&left, &left))
		continue;
}

static FRAME void keep_waiting(void)
{
	wait_until_blocked(main_tid);
	nap(amount * 1000);
}

struct helper {
	const char *name;
	void (*work)(void);
};

static void *run_helper(void *argument)
{
	const struct helper helper = *(struct helper *)argument;

	free(argument);
	prctl(PR_SET_NAME, helper.name);
	helper.work();
	return NULL;
}

/* Returns once the helper has posted `ready`. It spins, which is no wait. */
static void start(const char *name, void (*work)(void))
{
	struct helper *helper = malloc(sizeof(*helper));
	pthread_t thread;

	if (!helper)
		abort();
	*helper = (struct helper){ name, work };
	pthread_create(&thread, NULL, run_helper, helper);
	pthread_detach(thread);
	while (sem_trywait(&ready))
		sched_yield();
}

/* ---- Locks ---- */

static FRAME void reserve(void)
{
	pthread_mutex_lock(&stock); /* the line of reserve */
	pthread_mutex_unlock(&stock);
}

static FRAME void reindex(void)
{
	TN_ENTRY(lab, reindex, "shelf %d", 3);
	pthread_mutex_lock(&stock);
	sem_post(&ready);
	keep_waiting();
	TN_EXIT(lab, reindex, "done");
	pthread_mutex_unlock(&stock);
}

static void prepare_lock(void)
{
	start("rebuild", reindex);
}

static FRAME void reprice(void)
{
	TN_SCOPE(lab, reprice, "all");
	pthread_mutex_lock(&prices);
	sem_post(&ready);
	keep_waiting();
	pthread_mutex_unlock(&prices);
}

static FRAME void audit(void)
{
	TN_SCOPE(lab, audit, "year %d", 2026);
	pthread_mutex_lock(&stock);
	sem_post(&ready);
	pthread_mutex_lock(&prices);
	pthread_mutex_unlock(&prices);
	pthread_mutex_unlock(&stock);
}

static void prepare_chain(void)
{
	start("pricer", reprice);
	start("auditor", audit);
}

static _Atomic pid_t rival_tid;

static void queue_for_stock(void)
{
	rival_tid = gettid();
	sem_post(&ready);
	reserve();
}

/* The rival gets the lock first, and so is the one that wakes the main thread. */
static void prepare_convoy(void)
{
	prepare_lock();
	start("rival", queue_for_stock);
	wait_until_blocked(rival_tid);
}

static FRAME void take_in_order(pthread_mutex_t *first, pthread_mutex_t *second)
{
	static _Atomic int holders;

	TN_SCOPE(lab, transfer, "%s first", first == &stock ? "stock" : "prices");
	pthread_mutex_lock(first);
	holders++;
	sem_post(&ready);
	while (holders < 2)
		sched_yield();
	pthread_mutex_lock(second); /* the line of the deadlock */
}

static void take_stock_first(void)
{
	take_in_order(&stock, &prices);
}

static void take_prices_first(void)
{
	take_in_order(&prices, &stock);
}

static void deadlock(void)
{
	start("left", take_stock_first);
	start("right", take_prices_first);
}

static void hold_for_ever(void)
{
	TN_SCOPE(lab, reindex, "shelf %d", 4);
	pthread_mutex_lock(&stock);
	sem_post(&ready);
	for (;;)
		pause();
}

static void prepare_hang(void)
{
	start("rebuild", hold_for_ever);
}

/* ---- Descriptors ---- */

static FRAME void answer(void)
{
	TN_SCOPE(lab, answer, "late");
	sem_post(&ready);
	keep_waiting();
	check(write(ends[1], "", 1));
}

static FRAME void fetch(void)
{
	char byte;

	check(read(ends[0], &byte, 1)); /* the line of fetch */
}

static void prepare_pipe(void)
{
	check(pipe(ends));
	start("server", answer);
}

static void prepare_network(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	const int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);

	check(bind(listener, (struct sockaddr *)&address, size));
	check(listen(listener, 1));
	check(getsockname(listener, (struct sockaddr *)&address, &size));
	ends[0] = socket(AF_INET, SOCK_STREAM, 0);
	check(connect(ends[0], (struct sockaddr *)&address, size));
	ends[1] = accept(listener, NULL, NULL);
	close(listener);
	TN_EVENT(lab, port, "%d", ntohs(address.sin_port));
	start("server", answer);
}

static FRAME void poll_one(void)
{
	check(poll(&(struct pollfd){ ends[0], POLLIN }, 1, -1));
}

static void release_file(void)
{
	sem_post(&ready);
	keep_waiting();
	close(ends[1]);
}

/* A lease makes open wait, as a slow file system would. */
static void prepare_lease(void)
{
	signal(SIGIO, SIG_IGN);
	ends[1] = open("ledger", O_RDWR | O_CREAT, 0600);
	check(fcntl(ends[1], F_SETLEASE, F_WRLCK));
	start("owner", release_file);
}

/* For writing, which is one wait. An open for reading wakes every few ms to check the lease. */
static FRAME void open_ledger(void)
{
	close(open("ledger", O_RDWR));
}

static void prepare_flock(void)
{
	ends[0] = open("guard", O_RDWR | O_CREAT, 0600);
	ends[1] = open("guard", O_RDWR);
	check(flock(ends[1], LOCK_EX));
	start("owner", release_file);
}

static FRAME void lock_guard(void)
{
	check(flock(ends[0], LOCK_EX));
	close(ends[0]);
}

/* ---- Memory ---- */

static volatile char *pages;

static void serve_fault(void)
{
	struct uffdio_zeropage fill = { { (uintptr_t)pages, getpagesize() } };
	struct uffd_msg message;

	sem_post(&ready);
	check(read(ends[1], &message, sizeof(message)));
	nap(amount * 1000);
	check(ioctl(ends[1], UFFDIO_ZEROPAGE, &fill));
}

static void prepare_fault(void)
{
	const int file = memfd_create("catalog", 0);
	struct uffdio_register range = { .mode = UFFDIO_REGISTER_MODE_MISSING };

	check(ftruncate(file, getpagesize()));
	pages = mmap(NULL, getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	range.range = (struct uffdio_range){ (uintptr_t)pages, getpagesize() };
	ends[1] = (int)syscall(SYS_userfaultfd, 0);
	check(ioctl(ends[1], UFFDIO_API, &(struct uffdio_api){ UFFD_API }));
	check(ioctl(ends[1], UFFDIO_REGISTER, &range));
	start("pager", serve_fault);
}

static FRAME void look_up(size_t offset)
{
	(void)pages[offset]; /* the line of look_up */
}

static void touch_one(void)
{
	look_up(0);
}

/* `amount` pages of the file `table`, which is not in memory. */
static void prepare_disk(void)
{
	const int file = open("table", O_RDONLY);

	check(fsync(file));
	posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
	pages = mmap(NULL, amount * getpagesize(), PROT_READ, MAP_SHARED, file, 0);
	check(madvise((void *)pages, amount * getpagesize(), MADV_RANDOM));
}

static void touch_all(void)
{
	for (long i = 0; i < amount; i++)
		look_up(i * getpagesize());
}

/* ---- The CPU, and other processes ---- */

static FRAME void price(void)
{
	const int64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + amount * MILLISECOND;

	while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end) {
		for (volatile int i = 0; i < 100000; i++)
			continue;
	}
}

/* Nearly all of its time is in the vDSO. */
static FRAME void watch_clock(void)
{
	const int64_t end = read_clock(CLOCK_MONOTONIC) + amount * MILLISECOND;

	while (read_clock(CLOCK_MONOTONIC) < end)
		continue;
}

static FRAME void spin(void)
{
	sem_post(&ready);
	for (volatile unsigned int i = 0;; i++)
		continue;
}

static void start_spinner(void)
{
	start("spinner", spin);
}

static pid_t child;

static void start_child(const char *name, void (*work)(void))
{
	child = fork_named(name);
	if (child)
		return;
	work();
	_exit(0);
}

static void prepare_child(void)
{
	start_child("late", keep_waiting);
}

static FRAME void reap(void)
{
	waitpid(child, NULL, 0);
}

static void prepare_crowd(void)
{
	stay_on_this_cpu();
	for (int i = 0; i < 7; i++)
		start_spinner();
}

/* The hog is many times as entitled to the one CPU that the two share. */
static void prepare_hog(void)
{
	stay_on_this_cpu();
	check(pipe(ends));
	child = fork();
	if (child)
		return;
	prctl(PR_SET_NAME, "hog");
	check(setpriority(PRIO_PROCESS, 0, -20));
	fetch();
	watch_clock();
	_exit(0);
}

static void compete(void)
{
	check(write(ends[1], "", 1));
	watch_clock();
}

static void continue_parent(void)
{
	keep_waiting();
	kill(main_tid, SIGCONT);
}

static void prepare_stop(void)
{
	start_child("waker", continue_parent);
}

static FRAME void stop_self(void)
{
	raise(SIGSTOP);
}

static FRAME void rest(void)
{
	nap(amount * 1000);
}

static FRAME void doze(void)
{
	for (long i = 0; i < amount; i++)
		nap(300);
}

/* Short sleeps at one line, never enough in a row to add up to a record. */
static FRAME void doze_unevenly(void)
{
	for (long i = 0; i < amount; i++)
		nap(i % 3 ? 300 : 1100);
}

static FRAME void fidget(void)
{
	prctl(PR_SET_TIMERSLACK, 1);
	for (long i = 0; i < amount; i++)
		nap(10);
}

static FRAME void run_query(void)
{
	TN_SCOPE(lab, query, "");
	nap(300);
}

static FRAME void run_queries(void)
{
	for (long i = 0; i < amount; i++) {
		run_query();
		nap(200);
	}
}

static FRAME void run_shell(void)
{
	check(system("exit 0")); // NOLINT(cert-env33-c)
}

static void echo(void)
{
	char byte;

	sem_post(&ready);
	while (read(ends[1], &byte, 1) == 1)
		check(write(ends[1], &byte, 1));
}

static void prepare_chatter(void)
{
	check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	start("echo", echo);
}

static FRAME void exchange(void)
{
	check(write(ends[0], "", 1));
	fetch();
}

static void answer_late(void)
{
	char byte;

	sem_post(&ready);
	for (int i = 0; i < 1000 && read(ends[1], &byte, 1) == 1; i++)
		check(write(ends[1], &byte, 1));
	check(read(ends[1], &byte, 1));
	keep_waiting();
	check(write(ends[1], &byte, 1));
}

static void prepare_lull(void)
{
	check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	start("echo", answer_late);
}

/* Many short waits, and then a long one in the same place. */
static FRAME void chatter_until_lull(void)
{
	for (int i = 0; i <= 1000; i++)
		exchange();
}

static void chatter(void)
{
	for (long i = 0; i < amount; i++)
		exchange();
	close(ends[0]);
}

/* ---- Signals ---- */

static FRAME void store_at(long address)
{
	*(volatile int *)address = 1; /* the line of store_at */
}

static void crash(void)
{
	store_at(amount);
}

static FRAME void give_up(void)
{
	abort();
}

static FRAME void call_null(void)
{
	void (*volatile function)(void) = (void (*)(void))amount;

	function();
}

static FRAME void descend(volatile char *above)
{
	volatile char room[200] = { 1 };

	if (above[0])
		descend(room);
}

static void overflow(void)
{
	descend((char[]){ 1 });
}

static void raise_again(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

static void abort_in_handler(int number)
{
	(void)number;
	give_up();
}

static void make_writable(int number)
{
	(void)number;
	mprotect((void *)pages, getpagesize(), PROT_READ | PROT_WRITE);
}

/* `amount` chooses the handler, which runs on a stack of its own. */
static void handle_faults(void)
{
	static void (*const handlers[])(int) = { raise_again, abort_in_handler, make_writable };
	static char room[65536];

	check(sigaltstack(&(stack_t){ room, 0, sizeof(room) }, NULL));
	check(sigaction(
		SIGSEGV,
		&(struct sigaction){ .sa_handler = handlers[amount], .sa_flags = SA_ONSTACK },
		NULL));
}

static void survive_fault(void)
{
	pages = mmap(NULL, getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	store_at((long)pages);
}

static FRAME void hoard(void)
{
	for (;;)
		memset(mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			    0),
		       1, 1 << 20);
}

/* ---- Short waits of several kinds, in turn ---- */

/* Notes how long the first of the two was blocked. */
static void alternate(void (*first)(void), void (*second)(void))
{
	int64_t blocked = 0;

	for (long i = 0; i < amount; i++) {
		const struct reading from = take_reading();
		struct reading to;

		first();
		to = take_reading();
		blocked += to.time - from.time - (to.running - from.running) -
			   (to.runnable - from.runnable);
		second();
	}
	TN_EVENT(lab, note, "%lld", (long long)blocked);
}

static FRAME void nap_long(void)
{
	nap(700);
}

static FRAME void nap_short(void)
{
	nap(100);
}

static void nap_in_two_callers(void)
{
	alternate(nap_long, nap_short);
}

static int database[2], cache[2];

static void answer_each(int fd, long microseconds)
{
	char byte;

	sem_post(&ready);
	while (read(fd, &byte, 1) == 1) {
		nap(microseconds);
		check(write(fd, &byte, 1));
	}
}

static void serve_database(void)
{
	answer_each(database[1], 700);
}

static void serve_cache(void)
{
	answer_each(cache[1], 100);
}

static void prepare_peers(void)
{
	check(socketpair(AF_UNIX, SOCK_STREAM, 0, database));
	check(socketpair(AF_UNIX, SOCK_STREAM, 0, cache));
	start("database", serve_database);
	start("cache", serve_cache);
}

static FRAME void ask(int fd)
{
	char byte = 0;

	check(write(fd, &byte, 1));
	check(read(fd, &byte, 1));
}

static FRAME void ask_database(void)
{
	ask(database[0]);
}

static FRAME void ask_cache(void)
{
	ask(cache[0]);
}

static void ask_two_peers(void)
{
	alternate(ask_database, ask_cache);
}

static FRAME void nap_below(long depth)
{
	if (depth)
		nap_below(depth - 1);
	else
		nap(300);
}

/* More places than a thread has sums. */
static void nap_at_many_places(void)
{
	for (long i = 0; i < amount; i++)
		nap_below(i % 20);
}

static FRAME void wait_for_condition(void)
{
	pthread_cond_t never = PTHREAD_COND_INITIALIZER;
	const int64_t end = read_clock(CLOCK_REALTIME) + amount * MILLISECOND,
		      second = 1000 * MILLISECOND;

	pthread_mutex_lock(&prices);
	while (!pthread_cond_timedwait(&never, &prices,
				       &(struct timespec){ end / second, end % second }))
		continue;
	pthread_mutex_unlock(&prices);
}

static void add_notes(void)
{
	for (long i = 0; i < amount; i++)
		TN_EVENT(lab, note, "%ld", i);
}

static FRAME void idle(void)
{
	sem_post(&ready);
	for (;;)
		pause();
}

static void start_idlers(void)
{
	for (long i = 0; i < amount; i++)
		start("idler", idle);
}

static const struct incident {
	const char *name;
	void (*happen)(void);
	void (*prepare)(void); /* may be NULL */
} incidents[] = {
	{ "lock", reserve, prepare_lock },
	{ "chain", reserve, prepare_chain },
	{ "convoy", reserve, prepare_convoy },
	{ "hang", reserve, prepare_hang },
	{ "deadlock", deadlock },
	{ "pipe", fetch, prepare_pipe },
	{ "network", fetch, prepare_network },
	{ "poll", poll_one, prepare_network },
	{ "file", open_ledger, prepare_lease },
	{ "flock", lock_guard, prepare_flock },
	{ "fault", touch_one, prepare_fault },
	{ "disk", touch_all, prepare_disk },
	{ "cpu", price },
	{ "clock", watch_clock },
	{ "spinner", start_spinner },
	{ "runqueue", compete, prepare_hog },
	{ "child", reap, prepare_child },
	{ "stopped", stop_self, prepare_stop },
	{ "sleep", rest },
	{ "doze", doze },
	{ "doze_unevenly", doze_unevenly },
	{ "callers", nap_in_two_callers },
	{ "peers", ask_two_peers, prepare_peers },
	{ "places", nap_at_many_places },
	{ "condition", wait_for_condition },
	{ "crowd", price, prepare_crowd },
	{ "fidget", fidget },
	{ "queries", run_queries },
	{ "shell", run_shell },
	{ "chatter", chatter, prepare_chatter },
	{ "lull", chatter_until_lull, prepare_lull },
	{ "crash", crash },
	{ "abort", give_up },
	{ "jump", call_null },
	{ "overflow", overflow },
	{ "handler", handle_faults },
	{ "survive", survive_fault },
	{ "hoard", hoard },
	{ "idlers", start_idlers },
	{ "notes", add_notes },
};

static void print_between(struct reading from, struct reading to)
{
	printf("%lld %lld %lld;", (long long)(to.time - from.time),
	       (long long)(to.running - from.running), (long long)(to.runnable - from.runnable));
}

static FRAME void serve(char *line)
{
	struct reading before[MAX_STEPS], after[MAX_STEPS], first, last;
	size_t count = 0;

	TN_ENTRY(lab, request, "%s", line);
	first = take_reading();
	for (char *step; count < MAX_STEPS && (step = strsep(&line, ";")); count++) {
		const char *name = strtok(step, " "), *number = strtok(NULL, " ");
		const struct incident *incident = incidents;

		amount = number ? strtol(number, NULL, 0) : 0;
		while (strcmp(incident->name, name) != 0) {
			if (++incident == incidents + sizeof(incidents) / sizeof(*incidents))
				errx(1, "no such incident: %s", name);
		}
		if (incident->prepare)
			incident->prepare();
		before[count] = take_reading();
		incident->happen();
		after[count] = take_reading();
	}
	last = take_reading();
	TN_EXIT(lab, request, "done");
	print_between(first, last);
	for (size_t i = 0; i < count; i++)
		print_between(before[i], after[i]);
}

int main(void)
{
	char line[512];

	main_tid = getpid();
	statistics = open("/proc/thread-self/schedstat", O_RDONLY);
	sem_init(&ready, 0, 0);
	for (printf("%d", main_tid);
	     puts("") >= 0 && !fflush(stdout) && fgets(line, sizeof(line), stdin);) {
		line[strcspn(line, "\n")] = '\0';
		serve(line);
	}
	return 0;
}
