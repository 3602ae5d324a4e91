#include "os/file_out.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"

#define BATCH_SIZE 65536

static int describe_failure(const struct file_out *out, struct error *error)
{
	return error_set(
		error, out->failure, "cannot write %s: %s; %s",
		strcmp(out->path, "-") == 0 ? "the output" : out->path, strerror(-out->failure),
		out->failure == -ENOSPC ? "free some space" : "check the place, or choose another");
}

int file_out_open(struct file_out *out, const char *path, struct error *error)
{
	struct stat existing;

	*out = (struct file_out){ .path = path };
	if (strcmp(path, "-") == 0) {
		out->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	} else if (lstat(path, &existing) == 0 && !S_ISREG(existing.st_mode)) {
		out->fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);
	} else {
		out->is_atomic = true;
		out->failure = atomic_file_open(&out->atomic, path, false);
		out->fd = out->atomic.fd;
	}
	if (out->fd < 0 && !out->failure)
		out->failure = errno_code();
	return out->failure ? file_out_close(out, error) : 0;
}

static void write_pending(struct file_out *out)
{
	if (!out->failure)
		out->failure = file_write_all(out->fd, out->pending.data, out->pending.length);
	out->pending.length = 0;
}

void file_out_flush_if_full(struct file_out *out)
{
	if (out->pending.length >= BATCH_SIZE)
		write_pending(out);
}

int file_out_close(struct file_out *out, struct error *error)
{
	write_pending(out);
	if (out->is_atomic && !out->failure)
		out->failure = atomic_file_publish(&out->atomic);
	if (out->is_atomic)
		atomic_file_close(&out->atomic);
	else
		file_close(&out->fd);
	buffer_free(&out->pending);
	return out->failure ? describe_failure(out, error) : 0;
}
