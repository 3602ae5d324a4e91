#include "elf/reading.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/*
 * The mapping is shared because the kernel puts uprobes only into private ones. process_vm_readv
 * does the copying, so a file that shrinks meanwhile gives an error and not SIGBUS.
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

/* RWF_NOWAIT reads only what is cached. A plain read is for files that cannot be mapped. */
ssize_t read_without_lock(int fd, void *bytes, size_t size, off_t offset)
{
	const struct iovec to = { bytes, size };
	ssize_t got = preadv2(fd, &to, 1, offset, RWF_NOWAIT);

	if (got != (ssize_t)size)
		got = read_through_mapping(fd, to, offset);
	return got < 0 ? preadv(fd, &to, 1, offset) : got;
}

bool read_exactly_without_lock(int fd, void *bytes, size_t size, uint64_t offset)
{
	return offset <= INT64_MAX &&
	       read_without_lock(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}
