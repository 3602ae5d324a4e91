#include "store/runtime_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"
#include "store/history_file.h"
#include "util/text.h"

#define MAX_NAME_LENGTH 64
#define MAX_MOVED_ASIDE 8
#define SYSTEM_ROOT "/run/tracenote"
#define PID_FILE_PREFIX "pid."
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

struct runtime_root runtime_root(void)
{
	const char *chosen = getenv("TRACENOTE_RUNTIME_DIR"), *own = getenv("XDG_RUNTIME_DIR");
	struct runtime_root root = { SYSTEM_ROOT };

	if (chosen && *chosen)
		snprintf(root.path, sizeof(root.path), "%s", chosen);
	else if (eaccess(SYSTEM_ROOT, W_OK) == 0 || (errno == ENOENT && eaccess("/run", W_OK) == 0))
		return root;
	else if (own && *own == '/' && eaccess(own, W_OK) == 0)
		snprintf(root.path, sizeof(root.path), "%s/tracenote", own);
	else
		snprintf(root.path, sizeof(root.path), "/tmp/tracenote-%u", geteuid());
	return root;
}

const char *runtime_root_hint(void)
{
	return !getenv("TRACENOTE_RUNTIME_DIR") && eaccess(SYSTEM_ROOT, W_OK) && errno == EACCES
		       ? ", and only root sees root's"
		       : "";
}

bool runtime_dir_name_is_valid(const char *name)
{
	const size_t length =
		strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@+");

	return length && length <= MAX_NAME_LENGTH && !name[length] && *name != '.';
}

/* Also removes the socket, if the folder's tracer is dead. */
static int open_dir(struct runtime_dir *dir, int root, const char *folder)
{
	*dir = (struct runtime_dir){ .fd = openat(root, folder, OPEN_FOLDER | O_NOFOLLOW) };
	if (dir->fd < 0)
		return errno_code();
	dir->name = string_slice(folder, strcspn(folder, "~"));
	dir->path = string_format("%s/%s", runtime_root().path, folder);
	dir->is_alive = flock(dir->fd, LOCK_SH | LOCK_NB) != 0;
	if (!dir->is_alive) {
		unlinkat(dir->fd, SOCKET_FILE, 0);
		flock(dir->fd, LOCK_UN);
	}
	return 0;
}

void runtime_dir_close(struct runtime_dir *dir)
{
	if (dir->name)
		file_close(&dir->fd);
	free(dir->name);
	free(dir->path);
	*dir = (struct runtime_dir){ .fd = -1 };
}

void runtime_dir_remove(const struct runtime_dir *dir)
{
	DIR *folder = opendir(file_descriptor_path(dir->fd).text);

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		const char *file = entry->d_name;

		/* Only a recorder's own files, in case the root is shared with another program. */
		if (strcmp(file, SOCKET_FILE) == 0 || strcmp(file, HISTORY_FILE) == 0 ||
		    strcmp(file, KERNEL_HISTORY_FILE) == 0 || strcmp(file, DEFINITIONS_FILE) == 0 ||
		    text_starts_with(file, PID_FILE_PREFIX))
			unlinkat(dir->fd, file, 0);
	}
	closedir(folder);
	rmdir(dir->path);
}

/* All zeros if there is no history, or it was never set up. */
static struct history_header read_history_header(const struct runtime_dir *dir, const char *file)
{
	int fd = openat(dir->fd, file, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	struct history_header header = { 0 };

	if (fd >= 0)
		file_read_fully(fd, &header, sizeof(header));
	file_close(&fd);
	return header;
}

static bool has_records(const struct runtime_dir *dir)
{
	const struct history_header header = read_history_header(dir, HISTORY_FILE),
				    kernel = read_history_header(dir, KERNEL_HISTORY_FILE);

	return header.records || header.lost || !kernel_tally_is_empty(&kernel.kernel);
}

static bool has_file(const struct runtime_dir *dir, const char *file)
{
	return faccessat(dir->fd, file, F_OK, AT_EACCESS) == 0;
}

static bool died_while_starting(const struct runtime_dir *dir)
{
	return !dir->is_alive && has_file(dir, DEFINITIONS_FILE) &&
	       !read_history_header(dir, HISTORY_FILE).magic[0];
}

static int move_aside(int root, const char *name, struct error *error)
{
	int result = -EEXIST;

	for (int i = 1; result && i <= MAX_MOVED_ASIDE; i++) {
		char *aside = string_format("%s~%d", name, i);

		/* This fails if that folder has anything in it. */
		result = renameat(root, name, root, aside);
		free(aside);
	}
	if (result)
		return error_set(
			error, -EEXIST,
			"%d dead recorders named %s have left history; run `tracenote recover --name %s` for each",
			MAX_MOVED_ASIDE + 1, name, name);
	return 0;
}

static int clear_name(int root, const char *name, bool *moved_old, struct error *error)
{
	struct runtime_dir old;
	int result = 0;

	if (open_dir(&old, root, name))
		return 0;
	*moved_old = !old.is_alive && has_records(&old);
	if (old.is_alive)
		result = error_set(
			error, -EEXIST,
			"a recorder named %s is already running; give this one another --name, or run `tracenote detach --name %s`",
			name, name);
	else if (*moved_old)
		result = move_aside(root, name, error);
	else
		runtime_dir_remove(&old);
	runtime_dir_close(&old);
	return result;
}

/* Not %m, as runtime_root can change errno. */
static int fail_runtime(struct error *error)
{
	const int code = errno_code();

	return error_set(
		error, code,
		"cannot use %s: %s; run as root, or set TRACENOTE_RUNTIME_DIR to a folder of yours",
		runtime_root().path, strerror(-code));
}

/* Anyone who could rename things in it could swap a recorder's folder for their own. */
static bool is_safe(const struct stat *status)
{
	return (status->st_uid == 0 || status->st_uid == geteuid()) &&
	       (!(status->st_mode & S_IWOTH) || (status->st_mode & S_ISVTX));
}

static int fail_unsafe(struct error *error)
{
	return error_set(
		error, -EPERM,
		"other users can change %s; make it yours with mode 700, or set TRACENOTE_RUNTIME_DIR",
		runtime_root().path);
}

/* The root is locked meanwhile, so that nobody takes the new folder for a dead tracer's. */
static int claim_in(int root, struct runtime_dir *dir, const char *name, bool *moved_old,
		    struct error *error)
{
	struct stat status;
	int result;

	if (fstat(root, &status) || (is_safe(&status) && flock(root, LOCK_EX)))
		return fail_runtime(error);
	if (!is_safe(&status))
		return fail_unsafe(error);
	result = clear_name(root, name, moved_old, error);
	if (result)
		return result;
	if (mkdirat(root, name, 0700) || open_dir(dir, root, name) || flock(dir->fd, LOCK_EX))
		return fail_runtime(error);
	dir->is_alive = true;
	return 0;
}

int runtime_dir_claim(struct runtime_dir *dir, const char *name, bool *moved_old,
		      struct error *error)
{
	int root, result;

	*moved_old = false;
	if (mkdir(runtime_root().path, 0700) && errno != EEXIST)
		return fail_runtime(error);
	root = open(runtime_root().path, OPEN_FOLDER);
	if (root < 0)
		return fail_runtime(error);
	result = claim_in(root, dir, name, moved_old, error);
	close(root);
	return result;
}

int runtime_dir_create(const struct runtime_dir *dir, const char *file)
{
	const int fd = openat(dir->fd, file, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? errno_code() : fd;
}

struct pid_file {
	char name[sizeof(PID_FILE_PREFIX "-2147483648")];
};

static struct pid_file pid_file(pid_t pid)
{
	struct pid_file file;

	snprintf(file.name, sizeof(file.name), PID_FILE_PREFIX "%d", pid);
	return file;
}

void runtime_dir_list_pid(const struct runtime_dir *dir, pid_t pid, bool is_covered)
{
	if (is_covered)
		mknodat(dir->fd, pid_file(pid).name, S_IFREG | 0600, 0);
	else
		unlinkat(dir->fd, pid_file(pid).name, 0);
}

/* By name. Within a name, NAME~1 and so on come first: "\x7f" sorts after any of those. */
static int compare_dirs(const void *left, const void *right)
{
	const struct runtime_dir *a = left, *b = right;
	const int by_name = strcmp(a->name, b->name);
	const char *a_aside = strchr(strrchr(a->path, '/'), '~'),
		   *b_aside = strchr(strrchr(b->path, '/'), '~');

	return by_name ? by_name : strcmp(a_aside ? a_aside : "\x7f", b_aside ? b_aside : "\x7f");
}

int runtime_dirs_list(runtime_dir_vector *dirs, struct error *error)
{
	DIR *root = opendir(runtime_root().path);
	bool was_refused = false, may_remove;
	struct runtime_dir dir;
	struct stat status;

	if (!root)
		return errno == ENOENT ? 0 : fail_runtime(error);
	/* Anyone can make the one in /tmp first. Root may look into another user's on purpose. */
	if (geteuid() && fstat(dirfd(root), &status) == 0 && !is_safe(&status)) {
		closedir(root);
		return fail_unsafe(error);
	}
	may_remove = flock(dirfd(root), LOCK_SH | LOCK_NB) == 0;
	for (const struct dirent *entry; (entry = readdir(root));) {
		const int result = entry->d_name[0] == '.'
					   ? -ENOENT
					   : open_dir(&dir, dirfd(root), entry->d_name);

		was_refused |= result == -EACCES;
		if (result)
			continue;
		if (may_remove && died_while_starting(&dir))
			runtime_dir_remove(&dir);
		if (has_file(&dir, HISTORY_FILE))
			vector_push(dirs, dir);
		else
			runtime_dir_close(&dir);
	}
	closedir(root);
	vector_sort(dirs, compare_dirs);
	if (was_refused && !dirs->count)
		return error_set(
			error, -EACCES,
			"no permission to reach the recorders in %s; run as root, or as the user who started them",
			runtime_root().path);
	return 0;
}

void runtime_dirs_free(runtime_dir_vector *dirs)
{
	vector_for_each(dir, dirs)
		runtime_dir_close(dir);
	vector_free(dirs);
}

static bool matches(const struct runtime_dir *dir, const struct who *who)
{
	return who->name ? strcmp(dir->name, who->name) == 0
			 : has_file(dir, pid_file(who->pid).name);
}

static int fail_to_find(const struct who *who, bool wants_alive, const struct runtime_dir *other,
			struct error *error)
{
	if (other && wants_alive)
		return error_set(
			error, -ESRCH,
			"recorder %s has died; save its history with `tracenote recover --name %s`",
			other->name, other->name);
	if (other)
		return error_set(error, -EBUSY,
				 "recorder %s is still running; use `tracenote snap --name %s`",
				 other->name, other->name);
	if (who->name)
		return error_set(error, -ENOENT,
				 "no recorder is named %s; `tracenote status` lists them%s",
				 who->name, runtime_root_hint());
	return error_set(
		error, -ENOENT,
		"no recorder covers process %d; start one with `tracenote attach -p %d`, or list them with `tracenote status`%s",
		who->pid, who->pid, runtime_root_hint());
}

int runtime_dir_find(const struct who *who, bool wants_alive, struct runtime_dir *found,
		     struct error *error)
{
	struct runtime_dir *chosen = NULL, *other = NULL;
	runtime_dir_vector dirs = { 0 };
	int result = runtime_dirs_list(&dirs, error);

	for (size_t i = 0; !result && i < dirs.count; i++) {
		struct runtime_dir *dir = &dirs.items[i];

		if (!matches(dir, who))
			continue;
		if (dir->is_alive != wants_alive)
			other = dir;
		else if (!chosen)
			chosen = dir;
		else if (strcmp(chosen->name, dir->name) != 0)
			result = error_set(
				error, -EINVAL,
				"recorders %s and %s both cover process %d; choose one with --name",
				chosen->name, dir->name, who->pid);
	}
	if (!result && chosen) {
		*found = *chosen;
		*chosen = (struct runtime_dir){ .fd = -1 };
	} else if (!result) {
		result = fail_to_find(who, wants_alive, other, error);
	}
	runtime_dirs_free(&dirs);
	return result;
}
