#include "capture/hit_rings.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <unistd.h>

struct watched_ring {
	struct hit_source hits;
	struct watch watch;
};

/* Takes over `fd`, or returns errno's code if it is negative. */
static int add_ring(struct hit_rings *rings, int fd, size_t size)
{
	const struct capture_events *events = rings->decoder->events;
	struct watched_ring *ring = &rings->rings[rings->count];
	int result;

	if (fd < 0)
		return errno_code();
	hit_source_init(&ring->hits, rings->decoder, rings->count++);
	ring->watch = (struct watch){ fd, events->wants_drain, events->context };
	result = ring_open(&ring->hits.ring, fd, size);
	if (result)
		return result;
	source_merge_add(rings->merge, &ring->hits.source);
	/* Edge-triggered, since a ring is readable whenever it is not empty, woken or not. */
	return loop_add(rings->loop, &ring->watch, EPOLLIN | EPOLLET);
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
		fds[cpu] = rings->rings[cpu].watch.fd;
	}
	result = bpf_map_update_batch(program->rings_map, cpus, fds, &count, NULL);
	free(cpus);
	free(fds);
	return result;
}

int hit_rings_open(struct hit_rings *rings, const struct capture_program *program)
{
	const size_t size = program->ring_size;
	int result = 0;

	rings->rings = memory_zeroed(program->cpu_count + 1, sizeof(*rings->rings));
	while (!result && rings->count < program->cpu_count)
		result = add_ring(rings,
				  bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, size, NULL),
				  size);
	if (!result)
		result = add_ring(rings, fcntl(program->notices_ring, F_DUPFD_CLOEXEC, 0),
				  program->notices_size);
	return result ? result : give_to_program(rings, program);
}

void hit_rings_close(struct hit_rings *rings)
{
	for (size_t i = 0; i < rings->count; i++) {
		struct watched_ring *ring = &rings->rings[i];

		source_merge_remove(rings->merge, &ring->hits.source);
		loop_remove(rings->loop, &ring->watch);
		ring_close(&ring->hits.ring);
		close(ring->watch.fd);
	}
	free(rings->rings);
}
