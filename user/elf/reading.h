/*
 * Reads a file without taking its inode's lock. On XFS and NFS a plain read waits for any write to
 * the file, and the file's owner can make a write last for ever, by writing from a page that a FUSE
 * server never delivers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* As pread. */
ssize_t read_without_lock(int fd, void *bytes, size_t size, off_t offset);
/* Fails unless the file has all `size` bytes. */
bool read_exactly_without_lock(int fd, void *bytes, size_t size, uint64_t offset);
