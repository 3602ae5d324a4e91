#include "capture/hit_rings.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <unistd.h>

/* Takes over `fd`, or returns errno's code if it is negative. */
static int add_ring(struct hit_rings *rings, const struct capture_events *events, int fd,
		    size_t size)
{
	struct hit_ring *ring = &rings->items[rings->count];
	int result;

	if (fd < 0)
		return errno_code();
	ring->cpu = rings->count++;
	ring->watch = (struct watch){ fd, events->wants_drain, events->context };
	result = ring_open(&ring->ring, fd, size);
	/* Edge-triggered, since a ring is readable whenever it is not empty, woken or not. */
	return result ? result : loop_add(rings->loop, &ring->watch, EPOLLIN | EPOLLET);
}

/* In one batch, because each update of a map of maps waits for an RCU grace period. */
static int give_to_program(const struct hit_rings *rings, const struct capture_program *program)
{
	uint32_t count = program->cpu_count;
	uint32_t *cpus = memory_zeroed(count, sizeof(*cpus));
	int *fds = memory_zeroed(count, sizeof(*fds));
	int result;

	for (uint32_t cpu = 0; cpu < count; cpu++) {
		cpus[cpu] = cpu;
		fds[cpu] = rings->items[cpu].watch.fd;
	}
	result = bpf_map_update_batch(program->rings_map, cpus, fds, &count, NULL);
	free(cpus);
	free(fds);
	return result;
}

int hit_rings_open(struct hit_rings *rings, const struct capture_program *program,
		   struct loop *loop, const struct capture_events *events)
{
	const size_t size = program->ring_size;
	int result = 0;

	rings->loop = loop;
	rings->items = memory_zeroed(program->cpu_count + 1, sizeof(*rings->items));
	while (!result && rings->count < program->cpu_count)
		result = add_ring(rings, events,
				  bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, size, NULL),
				  size);
	if (!result)
		result = add_ring(rings, events, fcntl(program->notices_ring, F_DUPFD_CLOEXEC, 0),
				  program->notices_size);
	return result ? result : give_to_program(rings, program);
}

void hit_rings_close(struct hit_rings *rings)
{
	for (size_t i = 0; i < rings->count; i++) {
		struct hit_ring *ring = &rings->items[i];

		loop_remove(rings->loop, &ring->watch);
		ring_close(&ring->ring);
		close(ring->watch.fd);
	}
	free(rings->items);
}
