/* What the programs that plant incidents for `tracenote why` share. */
#pragma once

#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static inline void check(long result)
{
	if (result < 0)
		err(1, "a call failed");
}

/* So that the whole of a planted wait comes after it has begun, however slow the machine is. */
static inline void wait_until_blocked(pid_t tid)
{
	char path[64], text[256];

	snprintf(path, sizeof(path), "/proc/%d/stat", tid);
	for (bool is_blocked = false; !is_blocked; sched_yield()) {
		const int fd = open(path, O_RDONLY);
		const ssize_t size = read(fd, text, sizeof(text) - 1);

		check(size);
		text[size] = '\0';
		is_blocked = strrchr(text, ')')[2] != 'R';
		close(fd);
	}
}

/* Not any wait will do, as a new thread may block on its way to the mutex. */
static inline void wait_until_in_futex(pid_t tid)
{
	char path[64], text[256] = "";

	snprintf(path, sizeof(path), "/proc/%d/wchan", tid);
	while (!strstr(text, "futex")) {
		const int fd = open(path, O_RDONLY);
		const ssize_t size = read(fd, text, sizeof(text) - 1);

		text[size > 0 ? size : 0] = '\0';
		close(fd);
		usleep(1000);
	}
}

/* Returns 0 in the child, which ends with its parent. */
static inline pid_t fork_named(const char *name)
{
	const pid_t parent = getpid(), child = fork();

	check(child);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_NAME, name);
		if (getppid() != parent)
			_exit(0);
	}
	return child;
}

/* New threads and processes inherit that. */
static inline void stay_on_this_cpu(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	check(sched_setaffinity(0, sizeof(one), &one));
}
