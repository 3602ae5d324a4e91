#include "process/guard.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/file.h"
#include "util/memory.h"

int guard_open(int fd)
{
	int lease = open(file_descriptor_path(fd).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK), result;

	if (lease < 0)
		return errno_code();
	/* A lease break sends a signal. SIGIO would kill the tracer, and SIGURG is ignored. */
	if (fcntl(lease, F_SETSIG, SIGURG) == 0 && fcntl(lease, F_SETLEASE, F_RDLCK) == 0)
		return lease;
	result = errno_code();
	close(lease);
	return result;
}

bool guard_has_writer(int lease)
{
	return lease >= 0 && fcntl(lease, F_GETLEASE) == F_UNLCK;
}

void *guard_keep(int lease)
{
	const int copy = fcntl(lease, F_DUPFD_CLOEXEC, 0);

	return memory_copy(&copy, sizeof(copy));
}

void guard_release(void *kept)
{
	file_close(kept);
	free(kept);
}
