/*
 * A new file, readable only by us, that gets its name once it is whole. Until then it has none, so
 * a writer that is killed leaves nothing behind. Failures are a negative errno.
 */
#pragma once

#include <stdbool.h>

struct atomic_file {
	int fd;
	int directory;
	const char *name;
	bool is_ours;
	char temporary[32]; /* a name that it has meanwhile, or empty */
};

/*
 * Borrows `path`. `is_ours` says that we made the name up, in a folder whose path was free of
 * symbolic links: then one on the way gives -ELOOP, and an existing file is never replaced.
 */
int atomic_file_open(struct atomic_file *draft, const char *path, bool is_ours);
int atomic_file_publish(struct atomic_file *draft);
/* Also after a failure of either of those. */
void atomic_file_close(struct atomic_file *draft);
