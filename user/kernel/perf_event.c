#include "kernel/perf_event.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/error.h"

int perf_event_open_with(const struct perf_event_attr *attributes, int cpu, int program)
{
	const int fd =
		(int)syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	int result;

	if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) == 0)
		return fd;
	result = errno_code();
	if (fd >= 0)
		close(fd);
	return result;
}
