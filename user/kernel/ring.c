#include "kernel/ring.h"

#include <sys/mman.h>
#include <unistd.h>

#include "util/error.h"

int ring_open(struct ring *ring, int fd, size_t size)
{
	return ring_open_for_short(ring, fd, size, size);
}

int ring_open_for_short(struct ring *ring, int fd, size_t size, size_t longest)
{
	const size_t page = getpagesize(), mapped_size = page + size + longest;
	void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	const char *producer = mmap(NULL, mapped_size, PROT_READ, MAP_SHARED, fd, (off_t)page);
	const int result = consumer == MAP_FAILED || producer == MAP_FAILED ? errno_code() : 0;

	*ring = (struct ring){ .fd = fd, .size = size, .mapped_size = mapped_size };
	if (consumer != MAP_FAILED)
		ring->consumer = consumer;
	if (producer != MAP_FAILED) {
		ring->producer = (const uint64_t *)producer;
		ring->data = producer + page;
	}
	return result;
}

void ring_close(struct ring *ring)
{
	const size_t page = getpagesize();

	if (ring->consumer)
		munmap(ring->consumer, page);
	if (ring->producer)
		munmap((void *)ring->producer, ring->mapped_size);
	*ring = (struct ring){ .fd = -1 };
}
