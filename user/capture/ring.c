#include "capture/ring.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

int ring_open(struct ring *ring, int fd, size_t size)
{
	const size_t page = getpagesize();
	void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	const char *producer = mmap(NULL, page + 2 * size, PROT_READ, MAP_SHARED, fd, (off_t)page);
	const int result = consumer == MAP_FAILED || producer == MAP_FAILED ? errno_code() : 0;

	*ring = (struct ring){ .fd = fd, .size = size };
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
		munmap((void *)ring->producer, page + 2 * ring->size);
	*ring = (struct ring){ .fd = -1 };
}
