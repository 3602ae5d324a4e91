/*
 * On XFS and NFS a read waits for any write to the file, and its owner can make a write last for
 * ever, by writing from a page that never comes. So a program's file is read without that lock.
 */
#pragma once

#include <sys/types.h>

/* As pread, which it also replaces for libelf. */
ssize_t read_without_lock(int fd, void *bytes, size_t size, off_t offset);
