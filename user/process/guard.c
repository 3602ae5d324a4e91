#include "process/guard.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/file.h"
#include "util/memory.h"

int guard_open(int fd)
{
	int guard = open(file_descriptor_path(fd).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK), result;

	if (guard < 0)
		return errno_code();
	/* A writer is told of by a signal, and the usual one would end us. */
	if (fcntl(guard, F_SETSIG, SIGURG) == 0 && fcntl(guard, F_SETLEASE, F_RDLCK) == 0)
		return guard;
	result = errno_code();
	close(guard);
	return result;
}

bool guard_has_writer(int guard)
{
	return guard >= 0 && fcntl(guard, F_GETLEASE) == F_UNLCK;
}

void *guard_keep(int guard)
{
	const int copy = fcntl(guard, F_DUPFD_CLOEXEC, 0);

	return memory_copy(&copy, sizeof(copy));
}

void guard_release(void *kept)
{
	file_close(kept);
	free(kept);
}
