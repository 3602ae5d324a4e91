#include "elf/reading.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/*
 * A shared mapping gets no probes. The kernel does the copying, so a file that shrinks meanwhile
 * gives an error and not SIGBUS.
 */
static ssize_t read_through_mapping(int fd, struct iovec to, off_t offset)
{
	const size_t skipped = offset % getpagesize();
	struct stat status;
	char *mapping;
	ssize_t got;
	int failure;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode) || offset < 0)
		return -1;
	if (offset >= status.st_size)
		to.iov_len = 0;
	else if (to.iov_len > (size_t)(status.st_size - offset))
		to.iov_len = status.st_size - offset;
	mapping = mmap(NULL, skipped + to.iov_len + 1, PROT_READ, MAP_SHARED, fd,
		       offset - (off_t)skipped);
	if (mapping == MAP_FAILED)
		return -1;
	got = process_vm_readv(gettid(), &to, 1, &(struct iovec){ mapping + skipped, to.iov_len },
			       1, 0);
	failure = errno;
	munmap(mapping, skipped + to.iov_len + 1);
	return got < 0 && failure == EFAULT ? 0 : got;
}

/* The last resort is for what cannot be mapped, such as the files in /proc. */
ssize_t read_without_lock(int fd, void *bytes, size_t size, off_t offset)
{
	const struct iovec to = { bytes, size };
	ssize_t got = preadv2(fd, &to, 1, offset, RWF_NOWAIT);

	if (got != (ssize_t)size)
		got = read_through_mapping(fd, to, offset);
	return got < 0 ? preadv(fd, &to, 1, offset) : got;
}

/* libelf can be given no function to read with, but takes a program's pread before libc's. */
ssize_t libelf_pread(int fd, void *bytes, size_t size, off_t offset) __asm__("pread")
	__attribute__((alias("read_without_lock")));
