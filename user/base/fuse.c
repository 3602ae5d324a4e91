#include "base/fuse.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define CONNECTIONS "/sys/fs/fuse/connections"

/* Of the file systems with no disk, those with a server are listed here by their number. */
static bool has_server(const struct statx *status)
{
	char path[48];

	snprintf(path, sizeof(path), "/sys/class/bdi/0:%u", status->stx_dev_minor);
	return status->stx_dev_major == 0 && access(path, F_OK) == 0;
}

/* Not every host mounts this list. A mount that is attached nowhere serves as well. */
static int open_connections(void)
{
	int context = access(CONNECTIONS, F_OK) ? -1 : fsopen("fusectl", FSOPEN_CLOEXEC);
	int list = -1;

	if (context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		list = fsmount(context, FSMOUNT_CLOEXEC, 0);
	file_close(&context);
	return list >= 0 ? list : open(CONNECTIONS, O_PATH | O_CLOEXEC);
}

/* A connection's folder belongs to whoever mounted it, in any namespace. */
bool fuse_is_foreign(int handle)
{
	struct statx status;
	struct stat connection;
	char number[16];
	bool is_foreign;
	int list;

	if (statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) ||
	    !has_server(&status))
		return false;
	snprintf(number, sizeof(number), "%u", status.stx_dev_minor);
	list = open_connections();
	is_foreign = list >= 0 && fstatat(list, number, &connection, 0) == 0 &&
		     connection.st_uid != 0 && connection.st_uid != geteuid();
	file_close(&list);
	return is_foreign;
}
