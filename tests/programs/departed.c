/*
 * Incidents for `tracenote why` whose culprit has gone by the time that anybody looks, and a lock
 * that only looks like a mutex. Each line of input names one, and gets an empty line when it is
 * over.
 */
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <tracenote.h>
#include <unistd.h>

#include "culprits.h"

static pthread_mutex_t stock = PTHREAD_MUTEX_INITIALIZER;

static void *take_stock(void *unused)
{
	pthread_mutex_lock(&stock);
	return unused;
}

static void lock_after_exit(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, take_stock, NULL);
	pthread_join(thread, NULL);
	take_stock(NULL);
}

static void lock_after_fork(void)
{
	take_stock(NULL);
	if (!fork_named("forked"))
		take_stock(NULL);
	pause();
}

/* As Rust's Mutex around some numbers could be. It has `owner` where a mutex has its holder. */
static void wait_on_lookalike(uint32_t owner)
{
	uint32_t words[] = { 2, 0, owner, 1, 0 };

	syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 2, NULL);
}

static void spin(long milliseconds)
{
	const clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);

	while (clock() < end)
		continue;
}

/* The kernel frees a task some ms after its exit, and gives its memory to the next ones. */
static void run_rival_then_bystanders(void)
{
	setpriority(PRIO_PROCESS, 0, -20);
	if (!fork_named("burst")) {
		spin(150);
		_exit(0);
	}
	wait(NULL);
	spin(50);
	for (int i = 0; i < 20; i++) {
		if (!fork_named("bystander"))
			pause();
	}
	_exit(0);
}

/* At nice -19 they get about 70 times the CPU time of the waiter, or of any other task at nice 0.
 */
static void run_many_rivals(void)
{
	setpriority(PRIO_PROCESS, 0, -19);
	for (int i = 0; i < 60; i++) {
		if (!fork_named("compiler")) {
			spin(3);
			_exit(0);
		}
		wait(NULL);
	}
	_exit(0);
}

/* It sleeps first, so that it gets the CPU as a real-time task. Another task has it last. */
static void run_real_time_rival(void)
{
	setpriority(PRIO_PROCESS, 0, -20);
	if (!fork_named("urgent")) {
		sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 });
		usleep(1);
		spin(150);
		_exit(0);
	}
	wait(NULL);
	spin(5);
	_exit(0);
}

static void wait_behind(void (*run_rivals)(void), int own_nice)
{
	stay_on_this_cpu();
	setpriority(PRIO_PROCESS, 0, own_nice);
	if (!fork_named("director"))
		run_rivals();
	while (waitpid(-1, NULL, WNOHANG) == 0)
		continue;
}

int main(void)
{
	char line[32];

	while (puts("") >= 0 && !fflush(stdout) && fgets(line, sizeof(line), stdin)) {
		TN_SCOPE(lab, request, "");

		if (strcmp(line, "exit\n") == 0)
			lock_after_exit();
		else if (strcmp(line, "fork\n") == 0)
			lock_after_fork();
		else if (strcmp(line, "rival\n") == 0)
			wait_behind(run_rival_then_bystanders, 19);
		else if (strcmp(line, "build\n") == 0)
			wait_behind(run_many_rivals, 0);
		else if (strcmp(line, "real-time\n") == 0)
			wait_behind(run_real_time_rival, 19);
		else
			wait_on_lookalike(strcmp(line, "lookalike\n") == 0 ? getpid() : 1 << 23);
	}
	return 0;
}
