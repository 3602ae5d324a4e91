#include "os/atomic_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/file.h"

static void choose_temporary(struct atomic_file *draft)
{
	snprintf(draft->temporary, sizeof(draft->temporary), ".tracenote-%08x%08x", arc4random(),
		 arc4random());
}

int atomic_file_open(struct atomic_file *draft, const char *path, bool is_ours)
{
	*draft = (struct atomic_file){ -1, file_open_parent(path, !is_ours), basename(path),
				       is_ours };
	if (draft->directory < 0)
		return draft->directory;
	draft->fd = openat(draft->directory, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
	if (draft->fd < 0 && errno == EOPNOTSUPP) {
		choose_temporary(draft);
		draft->fd = openat(draft->directory, draft->temporary,
				   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	}
	return draft->fd < 0 ? errno_code() : 0;
}

static int link_as(const struct atomic_file *draft, const char *name)
{
	return linkat(AT_FDCWD, file_descriptor_path(draft->fd).text, draft->directory, name,
		      AT_SYMLINK_FOLLOW)
		       ? errno_code()
		       : 0;
}

static int rename_temporary(const struct atomic_file *draft, unsigned int flags)
{
	return renameat2(draft->directory, draft->temporary, draft->directory, draft->name, flags)
		       ? errno_code()
		       : 0;
}

int atomic_file_publish(struct atomic_file *draft)
{
	int result;

	if (fdatasync(draft->fd))
		return errno_code();
	if (!draft->temporary[0]) {
		result = link_as(draft, draft->name);
		if (result != -EEXIST || draft->is_ours)
			return result;
		/* Only a rename can replace a file in one step. */
		choose_temporary(draft);
		result = link_as(draft, draft->temporary);
		if (result)
			return result;
	}
	result = rename_temporary(draft, draft->is_ours ? RENAME_NOREPLACE : 0);
	/* Some file systems cannot refuse. Renaming never follows a link, so that is still safe. */
	return result == -EINVAL ? rename_temporary(draft, 0) : result;
}

void atomic_file_close(struct atomic_file *draft)
{
	if (draft->temporary[0])
		unlinkat(draft->directory, draft->temporary, 0);
	file_close(&draft->fd);
	file_close(&draft->directory);
}
