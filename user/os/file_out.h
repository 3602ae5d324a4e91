/*
 * Buffered output to a path that the user gave. A regular file is readable only by its owner, and
 * is replaced only once the new one is whole. "-" is standard output.
 */
#pragma once

#include "os/atomic_file.h"
#include "util/error.h"

struct file_out {
	struct buffer pending; /* add to this */
	const char *path;
	int fd;
	int failure; /* the first, after which nothing is written */
	bool is_atomic;
	struct atomic_file atomic;
};

/* Borrows `path`. */
int file_out_open(struct file_out *out, const char *path, struct error *error);
/* Writes what is pending, if it is worth a system call. */
void file_out_flush_if_full(struct file_out *out);
int file_out_close(struct file_out *out, struct error *error);
