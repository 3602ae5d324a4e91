/*
 * The one system call that util needs, to print errors. The rest of file handling is in os/file.h.
 */
#pragma once

#include <stddef.h>

/* Waits where the descriptor is non-blocking. Returns 0 or a negative errno. */
int file_write_all(int fd, const void *bytes, size_t length);
