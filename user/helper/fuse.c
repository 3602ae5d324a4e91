#include "helper/fuse.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <linux/nsfs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "os/file.h"
#include "util/number.h"

#define CONNECTIONS "/sys/fs/fuse/connections"
#define FUSECTL_MAGIC 0x65735543
#define MAX_MOUNTS_SIZE (64 * MIB)

enum foreign_servers {
	FOREIGN_NONE,
	FOREIGN_ELSEWHERE, /* another user serves some other device */
	FOREIGN_HERE,      /* another user serves the file's device */
};

/* Not every host mounts fusectl. A mount that is attached nowhere shows the same list. */
static DIR *open_connections(void)
{
	int context = -1, mounted = -1, list = -1;
	struct statfs system;

	if (statfs(CONNECTIONS, &system) == 0 && system.f_type != FUSECTL_MAGIC)
		context = (int)syscall(SYS_fsopen, "fusectl", FSOPEN_CLOEXEC);
	if (context >= 0 &&
	    (int)syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		mounted = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	if (mounted >= 0)
		list = openat(mounted, ".", O_RDONLY | O_CLOEXEC);
	file_close(&mounted);
	file_close(&context);
	return list < 0 ? opendir(CONNECTIONS) : fdopendir(list);
}

/* fusectl has a folder for each connection, named by its device and owned by whoever mounted it. */
static enum foreign_servers find_foreign_servers(uint32_t device)
{
	enum foreign_servers found = FOREIGN_NONE;
	DIR *list = open_connections();
	struct stat connection;
	int64_t number;

	if (!list)
		return found;
	for (const struct dirent *entry; found != FOREIGN_HERE && (entry = readdir(list));) {
		if (number_parse(entry->d_name, 0, UINT32_MAX, &number) &&
		    fstatat(dirfd(list), entry->d_name, &connection, 0) == 0 &&
		    connection.st_uid != 0 && connection.st_uid != geteuid())
			found = number == device ? FOREIGN_HERE : FOREIGN_ELSEWHERE;
	}
	closedir(list);
	return found;
}

/*
 * Whether the thread's mountinfo has the file's mount. Lines start: id, parent's id, major:minor.
 */
static bool lists_mount(int thread, const struct statx *file)
{
	struct buffer mounts = { 0 };
	bool is_listed = false;
	char device[32], *rest;

	snprintf(device, sizeof(device), " 0:%u ", file->stx_dev_minor);
	file_read_at(thread, "mountinfo", MAX_MOUNTS_SIZE, &mounts);
	rest = buffer_string(&mounts);
	for (char *line; !is_listed && (line = strsep(&rest, "\n")) && *line;) {
		is_listed = strtoull(line, &line, 10) == file->stx_mnt_id;
		strtoull(line, &line, 10);
		is_listed |= strncmp(line, device, strlen(device)) == 0;
	}
	buffer_free(&mounts);
	return is_listed;
}

static bool only_root_can_mount(int thread)
{
	int mounts = openat(thread, "ns/mnt", O_RDONLY | O_CLOEXEC);
	int owner = mounts < 0 ? -1 : ioctl(mounts, NS_GET_USERNS);
	struct stat theirs, ours;
	const bool is_ours = owner >= 0 && fstat(owner, &theirs) == 0 &&
			     stat("/proc/self/ns/user", &ours) == 0 && theirs.st_ino == ours.st_ino;

	file_close(&owner);
	file_close(&mounts);
	return is_ours;
}

/* The list is read first, as a thread can leave root's mount namespace but cannot return to it. */
static bool shows_that_root_mounted(pid_t viewer, const struct statx *file)
{
	char path[32];
	int thread;
	bool shows;

	snprintf(path, sizeof(path), "/proc/%d", viewer);
	thread = open(path, O_PATH | O_CLOEXEC);
	shows = thread >= 0 && lists_mount(thread, file) && only_root_can_mount(thread);
	file_close(&thread);
	return shows;
}

/*
 * An overlay's layers cannot be found reliably. But one on FUSE keeps its connection listed, so an
 * overlay is safe if no foreign connection exists, or if root mounted it.
 */
bool fuse_may_be_foreign(int handle, pid_t viewer)
{
	const char *trust = getenv(FUSE_TRUST);
	enum foreign_servers servers;
	struct statfs system;
	struct statx file;

	if (trust && strcmp(trust, "1") == 0)
		return false;
	if (statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &file))
		return true;
	servers = file.stx_dev_major ? FOREIGN_NONE : find_foreign_servers(file.stx_dev_minor);
	if (servers != FOREIGN_ELSEWHERE)
		return servers == FOREIGN_HERE;
	if (shows_that_root_mounted(getpid(), &file) ||
	    (viewer && shows_that_root_mounted(viewer, &file)))
		return false;
	return fstatfs(handle, &system) || system.f_type == OVERLAYFS_SUPER_MAGIC;
}
