/*
 * Waits for `tracenote why` that end otherwise than by a wake-up from their culprit. Each line of
 * input names one, and gets an empty line when it is over. `hog` is always to blame.
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <tracenote.h>
#include <unistd.h>

#include "culprits.h"

#define HOLD_MICROS 300000

static struct shared {
	pthread_mutex_t mutex;
	sem_t done;
	_Atomic pid_t waiter; /* the latest to come */
	atomic_bool is_held;
} * shared;

static pid_t main_tid;

static void *hold_long(void *unused)
{
	prctl(PR_SET_NAME, "hog");
	TN_SCOPE(lab, hoard, "");
	shared->waiter = gettid();
	pthread_mutex_lock(&shared->mutex);
	shared->is_held = true;
	wait_until_in_futex(main_tid);
	usleep(HOLD_MICROS);
	pthread_mutex_unlock(&shared->mutex);
	return unused;
}

/* If it is the first, it lets go once the main thread waits. */
static void *hold_briefly(void *is_first)
{
	prctl(PR_SET_NAME, "brief");
	shared->waiter = gettid();
	pthread_mutex_lock(&shared->mutex);
	shared->is_held = true;
	if (is_first)
		wait_until_in_futex(main_tid);
	pthread_mutex_unlock(&shared->mutex);
	return NULL;
}

/* Returns once it holds the mutex, if it is the first, or else waits for it. */
static void start(void *(*work)(void *), bool in_process)
{
	const bool is_first = !shared->is_held;
	pthread_t thread;

	shared->waiter = 0;
	if (!in_process) {
		pthread_create(&thread, NULL, work, is_first ? shared : NULL);
	} else if (!fork()) {
		work(is_first ? shared : NULL);
		_exit(0);
	}
	while (!shared->waiter || !shared->is_held)
		sched_yield();
	if (!is_first)
		wait_until_in_futex(shared->waiter);
}

static struct timespec after(long microseconds)
{
	struct timespec time;

	clock_gettime(CLOCK_REALTIME, &time);
	time.tv_nsec += microseconds * 1000;
	return (struct timespec){ time.tv_sec + time.tv_nsec / 1000000000,
				  time.tv_nsec % 1000000000 };
}

static void time_out_after_handover(void)
{
	struct timespec end;

	start(hold_briefly, false);
	start(hold_long, false);
	end = after(HOLD_MICROS - 50000);
	TN_SCOPE(lab, request, "");
	pthread_mutex_timedlock(&shared->mutex, &end);
}

static void queue_behind_processes(void)
{
	start(hold_long, true);
	start(hold_briefly, true);
	TN_SCOPE(lab, request, "");
	pthread_mutex_lock(&shared->mutex);
}

/* It lets go once, but takes the mutex again before the thread that it woke can. */
static void *hold_twice(void *unused)
{
	prctl(PR_SET_NAME, "hog");
	TN_SCOPE(lab, hoard, "");
	shared->waiter = gettid();
	pthread_mutex_lock(&shared->mutex);
	shared->is_held = true;
	wait_until_in_futex(main_tid);
	pthread_mutex_unlock(&shared->mutex);
	pthread_mutex_lock(&shared->mutex);
	pause();
	return unused;
}

static void time_out_after_lost_handover(void)
{
	struct timespec end;

	start(hold_twice, false);
	start(hold_briefly, false);
	end = after(HOLD_MICROS);
	TN_SCOPE(lab, request, "");
	pthread_mutex_timedlock(&shared->mutex, &end);
}

static void ignore(int number)
{
	(void)number;
}

static void *interrupt_late(void *unused)
{
	prctl(PR_SET_NAME, "watchdog");
	wait_until_in_futex(main_tid);
	usleep(HOLD_MICROS * 2 / 3);
	tgkill(main_tid, main_tid, SIGUSR1);
	return unused;
}

static void wait_through_signal(void)
{
	pthread_t thread;

	signal(SIGUSR1, ignore);
	start(hold_long, false);
	pthread_create(&thread, NULL, interrupt_late, NULL);
	TN_SCOPE(lab, request, "");
	pthread_mutex_lock(&shared->mutex);
}

static void *post_late(void *unused)
{
	prctl(PR_SET_NAME, "hog");
	TN_SCOPE(lab, hoard, "");
	usleep(HOLD_MICROS);
	sem_post(&shared->done);
	return unused;
}

static void time_out_and_wait_again(void)
{
	pthread_t thread;
	struct timespec end;

	pthread_create(&thread, NULL, post_late, NULL);
	TN_SCOPE(lab, request, "");
	do
		end = after(HOLD_MICROS * 2 / 3);
	while (sem_timedwait(&shared->done, &end));
}

int main(void)
{
	pthread_mutexattr_t attributes;
	char line[32];

	main_tid = getpid();
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutex_init(&shared->mutex, &attributes);
	sem_init(&shared->done, 0, 0);
	while (puts("") >= 0 && !fflush(stdout) && fgets(line, sizeof(line), stdin)) {
		if (strcmp(line, "timeout\n") == 0)
			time_out_after_handover();
		else if (strcmp(line, "processes\n") == 0)
			queue_behind_processes();
		else if (strcmp(line, "lost\n") == 0)
			time_out_after_lost_handover();
		else if (strcmp(line, "signal\n") == 0)
			wait_through_signal();
		else
			time_out_and_wait_again();
	}
	return 0;
}
