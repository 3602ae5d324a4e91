#include "os/atomic_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/file.h"

static void choose_temporary(struct atomic_file *file)
{
	uint64_t number = 0;

	getentropy(&number, sizeof(number));
	snprintf(file->temporary, sizeof(file->temporary), ".tracenote-%016" PRIx64, number);
}

int atomic_file_open(struct atomic_file *file, const char *path, bool is_generated)
{
	*file = (struct atomic_file){ -1, file_open_parent(path, !is_generated), basename(path),
				      is_generated };
	if (file->directory < 0)
		return file->directory;
	file->fd = openat(file->directory, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
	if (file->fd < 0 && errno == EOPNOTSUPP) {
		choose_temporary(file);
		file->fd = openat(file->directory, file->temporary,
				  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	}
	return file->fd < 0 ? errno_code() : 0;
}

static int link_as(const struct atomic_file *file, const char *name)
{
	return linkat(AT_FDCWD, file_descriptor_path(file->fd).text, file->directory, name,
		      AT_SYMLINK_FOLLOW)
		       ? errno_code()
		       : 0;
}

static int rename_temporary(const struct atomic_file *file, unsigned int flags)
{
	return renameat2(file->directory, file->temporary, file->directory, file->name, flags)
		       ? errno_code()
		       : 0;
}

int atomic_file_publish(struct atomic_file *file)
{
	int result;

	if (fdatasync(file->fd))
		return errno_code();
	if (!file->temporary[0]) {
		result = link_as(file, file->name);
		if (result != -EEXIST || file->is_generated)
			return result;
		/* Only a rename can replace a file in one step. */
		choose_temporary(file);
		result = link_as(file, file->temporary);
		if (result)
			return result;
	}
	result = rename_temporary(file, file->is_generated ? RENAME_NOREPLACE : 0);
	/*
	 * Some file systems lack RENAME_NOREPLACE. A plain rename follows no link, so it is safe.
	 */
	return result == -EINVAL ? rename_temporary(file, 0) : result;
}

void atomic_file_close(struct atomic_file *file)
{
	if (file->temporary[0])
		unlinkat(file->directory, file->temporary, 0);
	file_close(&file->fd);
	file_close(&file->directory);
}
