/* Paths that another user may control, and so may lead through a server that never answers. */
#pragma once

#include <sys/stat.h>

#include "helper/call.h"
#include "util/error.h"

/*
 * Opens a regular file for reading, without opening a device or a pipe that stands in its place.
 * Gives -EREMOTE for one that another user may serve with FUSE. All of these can give -ETIMEDOUT.
 */
int open_regular_file(const char *path);
/* The same for a debug file. A timeout here does not count against the process that names it. */
int open_debug_file(const char *path);
int untrusted_stat(const char *path, bool is_cache_enough, struct stat *status);
/* Why one of the above failed, as words that follow the file's name; NULL for an ordinary errno. */
const char *untrusted_refusal(int code);
/* Describes such a failure in `error` and returns `code`. Returns 0 for any other code. */
int untrusted_explain(int code, const char *path, struct error *error);
