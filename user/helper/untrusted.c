#include "helper/untrusted.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "helper/fuse.h"
#include "os/file.h"
#include "util/text.h"

/* The thread in /proc through which the path leads, or 0. */
static pid_t viewer_of(const char *path)
{
	return text_starts_with(path, "/proc/") ? (pid_t)strtol(path + strlen("/proc/"), NULL, 10)
						: 0;
}

static pid_t subject_of(const char *path)
{
	return viewer_of(path) ?: SUBJECT_PATHS;
}

/* A path that names one of the tracer's descriptors would mean something else in the helper. */
static int run_on_path(struct helper_call *call, const char *path)
{
	call->input = path;
	call->input_size = strlen(path) + 1;
	return text_starts_with(path, "/proc/self/") || text_starts_with(path, "/dev/fd/") ||
			       strcmp(path, "/dev/stdin") == 0
		       ? call->work(call)
		       : helper_call_run(call);
}

static int open_now(const struct helper_call *call)
{
	const int handle = open(call->input, O_PATH | O_CLOEXEC);
	struct stat status;
	int fd;

	if (handle < 0)
		return errno_code();
	if (fuse_may_be_foreign(handle, viewer_of(call->input))) {
		fd = -EREMOTE;
	} else if (fstat(handle, &status) || !S_ISREG(status.st_mode)) {
		fd = -ENOEXEC;
	} else {
		/* O_NONBLOCK, or a lease on the file would block the open. */
		fd = open(file_descriptor_path(handle).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		fd = fd < 0 ? errno_code() : fd;
	}
	close(handle);
	return fd;
}

int open_regular_file(const char *path)
{
	return run_on_path(&(struct helper_call){ open_now, .subject = subject_of(path),
						  .gives_descriptor = true },
			   path);
}

int open_debug_file(const char *path)
{
	return run_on_path(&(struct helper_call){ open_now, .subject = SUBJECT_DEBUG_FILES,
						  .gives_descriptor = true },
			   path);
}

static int stat_with(const struct helper_call *call, int flags)
{
	struct stat status = { 0 };

	if (fstatat(AT_FDCWD, call->input, &status, flags))
		return errno_code();
	buffer_add(call->output, &status, sizeof(status));
	return 0;
}

static int stat_uncached(const struct helper_call *call)
{
	return stat_with(call, 0);
}

static int stat_from_cache(const struct helper_call *call)
{
	return stat_with(call, AT_STATX_DONT_SYNC);
}

int untrusted_stat(const char *path, bool is_cache_enough, struct stat *status)
{
	struct buffer found = { 0 };
	const int result = run_on_path(
		&(struct helper_call){ is_cache_enough ? stat_from_cache : stat_uncached,
				       .subject = subject_of(path), .output = &found },
		path);

	if (found.length)
		memcpy(status, found.data, sizeof(*status));
	buffer_free(&found);
	return result;
}

const char *untrusted_refusal(int code)
{
	if (code == -EREMOTE)
		return "is on another user's FUSE mount, or on an overlay that may hide one, which could stall the tracer; copy it to a local disk, or set " FUSE_TRUST
		       "=1";
	return code == -ETIMEDOUT
		       ? "cannot be opened without a long wait; check its file system, and try again"
		       : NULL;
}

int untrusted_explain(int code, const char *path, struct error *error)
{
	const char *refusal = untrusted_refusal(code);

	return refusal ? error_set(error, code, "%s %s", path, refusal) : 0;
}
