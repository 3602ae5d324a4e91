#include "process/facts.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "os/file.h"
#include "os/pidfd.h"
#include "util/memory.h"
#include "util/number.h"

/* The kernel's struct pidfd_info, which is newer than the headers that we build with. */
struct exit_information {
	uint64_t mask;
	uint32_t others[13];
	int32_t status;
};

#define GET_INFORMATION _IOWR(0xff, 11, struct exit_information)
#define INFORMATION_EXIT 8

static struct buffer read_text(pid_t pid, const char *name)
{
	char *path = string_format("/proc/%d/%s", pid, name);
	struct buffer text = { 0 };

	file_read_at(AT_FDCWD, path, MIB, &text);
	buffer_string(&text);
	free(path);
	return text;
}

/* Returns how many numbers the thread has, one for each namespace from ours down. */
static size_t read_tids(pid_t tid, uint32_t *innermost)
{
	struct buffer status = read_text(tid, "status");
	char *rest = strstr(status.data, "\nNSpid:");
	size_t count = 0;

	for (rest = rest ? strchr(rest, ':') + 1 : NULL; rest && *rest == '\t'; count++)
		*innermost = strtoul(rest + 1, &rest, 10);
	buffer_free(&status);
	return count;
}

bool process_has_own_pids(pid_t pid)
{
	return read_tids(pid, &(uint32_t){ 0 }) > 1;
}

uint32_t process_own_tid(pid_t tid)
{
	uint32_t own = 0;

	read_tids(tid, &own);
	return own;
}

struct clock_shifts process_clock_shifts(pid_t pid)
{
	char *path = string_format("/proc/%d/timens_offsets", pid);
	const struct clock_shifts shifts = clock_read_shifts(path);

	free(path);
	return shifts;
}

/* A zombie's status is the last field of its stat file. */
int process_exit_status(pid_t pid, int pidfd)
{
	struct buffer fields = read_text(pid, "stat");
	const char *last = strrchr(fields.data, ' ');
	struct exit_information information = { INFORMATION_EXIT };
	int status = last ? (int)strtol(last, NULL, 10) : 0;

	buffer_free(&fields);
	if (sys_pidfd_send_signal(pidfd, 0) == 0)
		return status;
	if (ioctl(pidfd, GET_INFORMATION, &information) == 0 &&
	    (information.mask & INFORMATION_EXIT))
		status = information.status;
	return status;
}
