#include "os/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/file.h"
#include "os/pidfd.h"
#include "util/number.h"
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
	struct pollfd ended = { sys_pidfd_open(pid, 0), POLLIN };

	if (ended.fd >= 0)
		poll(&ended, 1, (int)(timeout / MILLISECOND));
	file_close(&ended.fd);
	return waitpid(pid, NULL, WNOHANG) != 0;
}

bool child_wait_for_input(int channel)
{
	const struct timespec pause = { 0, (long)(CHILD_SAMPLE_PERIOD -
						  clock_now() % CHILD_SAMPLE_PERIOD) };

	return ppoll(&(struct pollfd){ channel, POLLIN }, 1, &pause, NULL) > 0;
}

static uint64_t size_in_status(const char *status, const char *label)
{
	const char *line = strstr(status, label);

	return line ? strtoull(line + strlen(label), NULL, 10) * KIB : 0;
}

struct child_sample child_sample(pid_t thread)
{
	char *path = string_format("/proc/%d/status", thread);
	struct buffer status = { 0 };
	struct child_sample sample;
	const char *text;

	file_read_at(AT_FDCWD, path, SIZE_MAX, &status);
	text = buffer_string(&status);
	sample = (struct child_sample){ strstr(text, "\nState:\tR") != NULL,
					size_in_status(text, "\nRssAnon:"),
					size_in_status(text, "\nVmData:") };
	buffer_free(&status);
	free(path);
	return sample;
}
