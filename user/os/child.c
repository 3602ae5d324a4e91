#include "os/child.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/file.h"
#include "util/vector.h"

static int compare_descriptors(const void *left, const void *right)
{
	return compare_numbers(*(const int *)left, *(const int *)right);
}

static void close_all_but(int *kept, size_t count)
{
	int next = 0;

	qsort(kept, count, sizeof(*kept), compare_descriptors);
	for (size_t i = 0; i < count; next = kept[i++] + 1) {
		if (next < kept[i])
			close_range(next, kept[i] - 1, 0);
	}
	close_range(next, ~0U, 0);
}

void child_stand_apart(const char *name, int *kept, size_t count)
{
	sigset_t signals;

	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	setsid();
	prctl(PR_SET_NAME, name);
	close_all_but(kept, count);
}

bool child_reap(pid_t pid, uint64_t timeout)
{
	struct pollfd ended = { pidfd_open(pid, 0), POLLIN };

	if (ended.fd >= 0)
		poll(&ended, 1, (int)(timeout / MILLISECOND));
	file_close(&ended.fd);
	return waitpid(pid, NULL, WNOHANG) != 0;
}
