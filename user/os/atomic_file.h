/*
 * A new file, readable only by its owner, that gets its name once it is whole. Until then it has
 * none, so a writer that is killed leaves nothing behind. Failures are a negative errno.
 */
#pragma once

#include <stdbool.h>

struct atomic_file {
	int fd;
	int directory;
	const char *name;
	bool is_generated;
	char temporary[32]; /* its name until it is published, or empty */
};

/*
 * Borrows `path`. `is_generated` says that the tracer chose the name, in a folder whose path was
 * free of symbolic links: then one on the way gives -ELOOP, and an existing file is never replaced.
 */
int atomic_file_open(struct atomic_file *file, const char *path, bool is_generated);
int atomic_file_publish(struct atomic_file *file);
/* Call it even if opening or publishing failed. */
void atomic_file_close(struct atomic_file *file);
