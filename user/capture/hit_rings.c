#include "capture/hit_rings.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <unistd.h>

static void close_ring(const struct hit_rings *rings, struct hit_ring *ring)
{
	loop_remove(rings->loop, &ring->watch);
	ring_close(&ring->ring);
	close(ring->watch.fd);
}

/* Returns `fd`, which the ring then owns, or closes it and returns a negative errno. */
static int add_ring(struct hit_rings *rings, int fd, size_t size, uint32_t cpu)
{
	struct hit_ring *ring = &rings->items[rings->count];
	int result;

	if (fd < 0)
		return errno_code();
	*ring = (struct hit_ring){ .first_cpu = cpu - cpu % CPU_GROUP_SIZE,
				   .watch = { fd, rings->events->wants_drain,
					      rings->events->context } };
	/* Edge-triggered, since a ring is readable whenever it is not empty, woken or not. */
	result = ring_open(&ring->ring, fd, size)
			 ?: loop_add(rings->loop, &ring->watch, EPOLLIN | EPOLLET);
	if (result)
		close_ring(rings, ring);
	rings->count += !result;
	return result ? result : fd;
}

static int add_own_ring(struct hit_rings *rings, uint32_t cpu)
{
	const size_t size = rings->program->ring_size;
	const int fd = add_ring(
		rings, bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, size, NULL), size, cpu);

	rings->own[cpu] = fd < 0 ? 0 : fd;
	return fd < 0 ? fd : 0;
}

/* In one batch, because each update of a map of maps waits for an RCU grace period. */
static int give_to_program(const struct hit_rings *rings)
{
	uint32_t count = rings->program->cpu_count;
	uint32_t *cpus = memory_zeroed(count, sizeof(*cpus));
	int *fds = memory_zeroed(count, sizeof(*fds));
	int result;

	for (uint32_t cpu = 0; cpu < count; cpu++) {
		cpus[cpu] = cpu;
		fds[cpu] = rings->own[cpu] ? rings->own[cpu] : fds[cpu - 1];
	}
	result = bpf_map_update_batch(rings->program->rings_map, cpus, fds, &count, NULL);
	free(cpus);
	free(fds);
	return result;
}

int hit_rings_open(struct hit_rings *rings, const bool *is_online)
{
	const struct capture_program *program = rings->program;
	const size_t before = rings->count;
	int result = 0;

	if (!rings->items) {
		rings->items = memory_zeroed(program->cpu_count + 1, sizeof(*rings->items));
		rings->own = memory_zeroed(program->cpu_count, sizeof(*rings->own));
		result = add_ring(rings, fcntl(program->notices_ring, F_DUPFD_CLOEXEC, 0),
				  program->notices_size, 0);
	}
	/* A CPU shares the ring of the one before it, so the first of each group must have one. */
	for (uint32_t cpu = 0; result >= 0 && cpu < program->cpu_count; cpu++) {
		if (!rings->own[cpu] && (is_online[cpu] || cpu % CPU_GROUP_SIZE == 0))
			result = add_own_ring(rings, cpu);
	}
	if (result < 0)
		return result;
	return rings->count > before ? give_to_program(rings) : 0;
}

unsigned int hit_rings_count_cpus(const struct hit_rings *rings)
{
	return rings->count - 1;
}

void hit_rings_close(struct hit_rings *rings)
{
	for (size_t i = 0; i < rings->count; i++)
		close_ring(rings, &rings->items[i]);
	free(rings->items);
	free(rings->own);
}
