#include "store/runtime_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"
#include "store/history_file.h"

#define MAX_NAME_LENGTH 64
#define MAX_LEFT_BEHIND 8
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

const char *runtime_directory(void)
{
	const char *chosen = getenv("TRACENOTE_RUNTIME_DIR");

	return chosen && *chosen ? chosen : "/run/tracenote";
}

bool runtime_dir_name_is_valid(const char *name)
{
	const size_t length =
		strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@+");

	return length && length <= MAX_NAME_LENGTH && !name[length] && *name != '.';
}

/* A dead tracer's socket is removed by whoever notices. */
static int open_home(struct runtime_dir *home, int runtime, const char *folder)
{
	*home = (struct runtime_dir){ .fd = openat(runtime, folder, OPEN_FOLDER | O_NOFOLLOW) };
	if (home->fd < 0)
		return errno_code();
	home->name = string_slice(folder, strcspn(folder, "~"));
	home->path = string_format("%s/%s", runtime_directory(), folder);
	home->is_alive = flock(home->fd, LOCK_SH | LOCK_NB) != 0;
	if (!home->is_alive) {
		unlinkat(home->fd, HOME_SOCKET, 0);
		flock(home->fd, LOCK_UN);
	}
	return 0;
}

void runtime_dir_close(struct runtime_dir *home)
{
	if (home->name)
		file_close(&home->fd);
	free(home->name);
	free(home->path);
	*home = (struct runtime_dir){ .fd = -1 };
}

void runtime_dir_remove(const struct runtime_dir *home)
{
	DIR *folder = opendir(file_descriptor_path(home->fd).text);

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		const char *file = entry->d_name;

		/*
		 * Only what is ours, in case the runtime directory is shared with something else.
		 */
		if (strcmp(file, HOME_SOCKET) == 0 || strcmp(file, HOME_HISTORY) == 0 ||
		    strcmp(file, HOME_DEFINITIONS) == 0 || strncmp(file, "pid.", 4) == 0)
			unlinkat(home->fd, file, 0);
	}
	closedir(folder);
	rmdir(home->path);
}

/* All zeros if there is no history, or it was never set up. */
static struct history_header read_history_header(const struct runtime_dir *home)
{
	int fd = openat(home->fd, HOME_HISTORY, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	struct history_header header = { 0 };

	if (fd >= 0)
		file_read_fully(fd, &header, sizeof(header));
	file_close(&fd);
	return header;
}

static bool has_records(const struct runtime_dir *home)
{
	const struct history_header header = read_history_header(home);

	return header.records || header.lost;
}

static bool has_file(const struct runtime_dir *home, const char *file)
{
	return faccessat(home->fd, file, F_OK, AT_EACCESS) == 0;
}

static bool died_while_starting(const struct runtime_dir *home)
{
	return !home->is_alive && has_file(home, HOME_DEFINITIONS) &&
	       !read_history_header(home).magic[0];
}

static int move_aside(int runtime, const char *name, struct error *error)
{
	int result = -EEXIST;

	for (int i = 1; result && i <= MAX_LEFT_BEHIND; i++) {
		char *aside = string_format("%s~%d", name, i);

		/* This fails if that folder has anything in it. */
		result = renameat(runtime, name, runtime, aside);
		free(aside);
	}
	if (result)
		return error_set(
			error, -EEXIST,
			"%d dead recorders named %s have left history; run `tracenote recover --name %s` for each",
			MAX_LEFT_BEHIND + 1, name, name);
	return 0;
}

static int clear_name(int runtime, const char *name, bool *moved_old, struct error *error)
{
	struct runtime_dir old;
	int result = 0;

	if (open_home(&old, runtime, name))
		return 0;
	*moved_old = !old.is_alive && has_records(&old);
	if (old.is_alive)
		result = error_set(
			error, -EEXIST,
			"a recorder named %s is already running; give this one another --name, or run `tracenote detach --name %s`",
			name, name);
	else if (*moved_old)
		result = move_aside(runtime, name, error);
	else
		runtime_dir_remove(&old);
	runtime_dir_close(&old);
	return result;
}

static int fail_runtime(struct error *error)
{
	return error_set(
		error, errno_code(),
		"cannot use %s: %m; run as root, or set TRACENOTE_RUNTIME_DIR to a folder of yours",
		runtime_directory());
}

/* Anyone who could rename things in it could swap a recorder's folder for their own. */
static bool is_safe(const struct stat *status)
{
	return (status->st_uid == 0 || status->st_uid == geteuid()) &&
	       (!(status->st_mode & S_IWOTH) || (status->st_mode & S_ISVTX));
}

/* The runtime directory's own lock keeps others from seeing a folder before it is locked. */
static int claim_in(int runtime, struct runtime_dir *home, const char *name, bool *moved_old,
		    struct error *error)
{
	struct stat status;
	int result;

	if (fstat(runtime, &status) || flock(runtime, LOCK_EX))
		return fail_runtime(error);
	if (!is_safe(&status))
		return error_set(
			error, -EPERM,
			"other users can change %s; make it yours with mode 700, or set TRACENOTE_RUNTIME_DIR",
			runtime_directory());
	result = clear_name(runtime, name, moved_old, error);
	if (result)
		return result;
	if (mkdirat(runtime, name, 0700) || open_home(home, runtime, name) ||
	    flock(home->fd, LOCK_EX))
		return fail_runtime(error);
	home->is_alive = true;
	return 0;
}

int runtime_dir_claim(struct runtime_dir *home, const char *name, bool *moved_old,
		      struct error *error)
{
	int runtime, result;

	*moved_old = false;
	if (mkdir(runtime_directory(), 0700) && errno != EEXIST)
		return fail_runtime(error);
	runtime = open(runtime_directory(), OPEN_FOLDER);
	if (runtime < 0)
		return fail_runtime(error);
	result = claim_in(runtime, home, name, moved_old, error);
	close(runtime);
	return result;
}

int runtime_dir_create(const struct runtime_dir *home, const char *file)
{
	const int fd = openat(home->fd, file, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? errno_code() : fd;
}

struct pid_file {
	char name[24];
};

static struct pid_file pid_file(pid_t pid)
{
	struct pid_file file;

	snprintf(file.name, sizeof(file.name), "pid.%d", pid);
	return file;
}

void runtime_dir_list_pid(const struct runtime_dir *home, pid_t pid, bool is_covered)
{
	if (is_covered)
		mknodat(home->fd, pid_file(pid).name, S_IFREG | 0600, 0);
	else
		unlinkat(home->fd, pid_file(pid).name, 0);
}

static int compare_homes(const void *left, const void *right)
{
	const struct runtime_dir *a = left, *b = right;
	const int by_name = strcmp(a->name, b->name);
	const char *a_aside = strchr(strrchr(a->path, '/'), '~'),
		   *b_aside = strchr(strrchr(b->path, '/'), '~');

	return by_name ? by_name : strcmp(a_aside ? a_aside : "\x7f", b_aside ? b_aside : "\x7f");
}

int homes_list(runtime_dir_vector *homes, struct error *error)
{
	DIR *runtime = opendir(runtime_directory());
	bool was_refused = false, may_tidy;
	struct runtime_dir home;

	if (!runtime)
		return errno == ENOENT ? 0 : fail_runtime(error);
	may_tidy = flock(dirfd(runtime), LOCK_SH | LOCK_NB) == 0;
	for (const struct dirent *entry; (entry = readdir(runtime));) {
		const int result = entry->d_name[0] == '.'
					   ? -ENOENT
					   : open_home(&home, dirfd(runtime), entry->d_name);

		was_refused |= result == -EACCES;
		if (result)
			continue;
		if (may_tidy && died_while_starting(&home))
			runtime_dir_remove(&home);
		if (has_file(&home, HOME_HISTORY))
			vector_push(homes, home);
		else
			runtime_dir_close(&home);
	}
	closedir(runtime);
	vector_sort(homes, compare_homes);
	if (was_refused && !homes->count)
		return error_set(
			error, -EACCES,
			"no permission to reach the recorders in %s; run as root, or as the user who started them",
			runtime_directory());
	return 0;
}

void homes_free(runtime_dir_vector *homes)
{
	vector_for_each(home, homes)
		runtime_dir_close(home);
	vector_free(homes);
}

static bool is_meant(const struct runtime_dir *home, const struct who *who)
{
	return who->name ? strcmp(home->name, who->name) == 0
			 : has_file(home, pid_file(who->pid).name);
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
				 "no recorder is named %s; `tracenote status` lists them",
				 who->name);
	return error_set(error, -ENOENT,
			 "no recorder covers process %d; `tracenote status` lists them", who->pid);
}

int runtime_dir_find(const struct who *who, bool wants_alive, struct runtime_dir *found,
		     struct error *error)
{
	struct runtime_dir *chosen = NULL, *other = NULL;
	runtime_dir_vector homes = { 0 };
	int result = homes_list(&homes, error);

	for (size_t i = 0; !result && i < homes.count; i++) {
		struct runtime_dir *home = &homes.items[i];

		if (!is_meant(home, who))
			continue;
		if (home->is_alive != wants_alive)
			other = home;
		else if (!chosen)
			chosen = home;
		else if (strcmp(chosen->name, home->name) != 0)
			result = error_set(
				error, -EINVAL,
				"recorders %s and %s both cover process %d; choose one with --name",
				chosen->name, home->name, who->pid);
	}
	if (!result && chosen) {
		*found = *chosen;
		*chosen = (struct runtime_dir){ .fd = -1 };
	} else if (!result) {
		result = fail_to_find(who, wants_alive, other, error);
	}
	homes_free(&homes);
	return result;
}
