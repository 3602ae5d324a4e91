/* A puppet with commands that put the lane to the test. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <tracenote/runtime.h>

#include "../puppet.h"

#define CROWD_STACK_SIZE (128 << 10)
#define MAX_CROWD 8192

void leave_plainly(long number);
int is_entry_enabled(void);

static long step_both_ways(long count)
{
	for (long i = 0; i < count; i++) {
		TN_ENTRY(mixed, step, "%ld", i);
		leave_plainly(i);
	}
	return count;
}

static pthread_barrier_t gathered;

static void *tick_in_crowd(void *count)
{
	pthread_barrier_wait(&gathered);
	for (long i = 0; i < (long)count; i++)
		TN_EVENT(load, tick, "%d %ld %ld", 0, i, i * 3);
	pthread_barrier_wait(&gathered);
	return NULL;
}

/* So many threads are alive at once, and each ticks. */
static long run_crowd(long size, long count)
{
	static pthread_t threads[MAX_CROWD];
	pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, CROWD_STACK_SIZE);
	pthread_barrier_init(&gathered, NULL, size);
	for (long i = 0; i < size; i++) {
		if (pthread_create(&threads[i], &attributes, tick_in_crowd, (void *)count))
			return -1;
	}
	for (long i = 0; i < size; i++)
		pthread_join(threads[i], NULL);
	return size * count;
}

static volatile long signal_count;

static void hit_with_text(int signal_number)
{
	(void)signal_number;
	TN_EVENT(load, interrupt, "%s %ld", "from a handler", signal_count++);
}

/* Ticks until that many signals have interrupted it. Gives the number of ticks. */
static long run_storm(long count)
{
	long i = 0;

	signal(SIGALRM, hit_with_text);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
	for (; signal_count < count; i++) {
		TN_EVENT(load, tick, "%d %ld %ld", 0, i, i * 3);
		for (volatile int wait = 0; wait < 200; wait++)
			continue;
	}
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	return i;
}

static atomic_long handed_over;

static void *take_jobs(void *count)
{
	for (long job = 1; job <= (long)count; job++) {
		while (handed_over != job)
			sched_yield();
		TN_LINK_IN(load, job, job);
		handed_over = -job;
	}
	return NULL;
}

static long hand_over(long count)
{
	pthread_t taker;

	pthread_create(&taker, NULL, take_jobs, (void *)count);
	for (long job = 1; job <= count; job++) {
		TN_LINK_OUT(load, job, job);
		handed_over = job;
		while (handed_over != -job)
			sched_yield();
	}
	return pthread_join(taker, NULL);
}

/* Such a hit never takes the lane's fast path. */
static long say_two(void)
{
	TN_EVENT(strings, two, "%s %s", "one", "two");
	return 0;
}

#define ON_CALL(name, result) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, result)

/* The call `fatal` kills. All else but reading, writing and exiting gets `others`. */
static long filter_calls(uint32_t fatal, uint32_t others)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ON_CALL(read, SECCOMP_RET_ALLOW),
		ON_CALL(write, SECCOMP_RET_ALLOW),
		ON_CALL(exit_group, SECCOMP_RET_ALLOW),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, fatal, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, others),
	};

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ sizeof(code) / sizeof(*code), code });
}

/* With no handlers, as _Fork does. */
static long run_in_bare_child(char *rest)
{
	const pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	int status;

	if (child == 0)
		_exit(run_command(rest) < 0);
	return waitpid(child, &status, 0) < 0 ? -1 : status;
}

static long run_own_command(const char *name, char *rest)
{
	if (!strcmp(name, "mixed"))
		return step_both_ways(number_from(&rest));
	if (!strcmp(name, "entry-enabled"))
		return is_entry_enabled();
	if (!strcmp(name, "crowd")) {
		const long size = number_from(&rest);

		return run_crowd(size, number_from(&rest));
	}
	if (!strcmp(name, "storm"))
		return run_storm(number_from(&rest));
	if (!strcmp(name, "signals"))
		return signal_count;
	if (!strcmp(name, "hand-over"))
		return hand_over(number_from(&rest));
	if (!strcmp(name, "sandbox"))
		return filter_calls(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS);
	if (!strcmp(name, "forbid-memfd"))
		return filter_calls(SYS_memfd_create, SECCOMP_RET_ALLOW);
	if (!strcmp(name, "forbid-getpid"))
		return filter_calls(SYS_getpid, SECCOMP_RET_ALLOW);
	if (!strcmp(name, "two-strings"))
		return say_two();
	if (!strcmp(name, "strict"))
		return prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
	if (!strcmp(name, "consent"))
		return prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	if (!strcmp(name, "close-all"))
		return syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
	if (!strcmp(name, "bare-fork"))
		return run_in_bare_child(rest);
	if (!strcmp(name, "suspend") || !strcmp(name, "resume"))
		return *name == 's' ? tn_suspend() : tn_resume();
	if (!strcmp(name, "suspend-this") || !strcmp(name, "resume-this"))
		return *name == 's' ? tn_suspend_this() : tn_resume_this();
	fprintf(stderr, "lanes: unknown command %s\n", name);
	exit(99);
}

int main(int argc, char **argv)
{
	return puppet_main(argc, argv);
}
